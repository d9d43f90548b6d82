import os

HOSTILE_TEXT = "=1+1<img src=x onerror=document.title='run'>\"; $(touch made) `touch made` $\\frac$'"
HOSTILE_NAMES = [
    "<img src=x onerror=document.title='run'>.pfd",
    "x'); DROP TABLE candidates;--.pfd",
    "$(touch made) $\\frac{$ \x1b[2J\n=1+1.pfd",
    os.fsdecode(b"caf\xe9 \xe8\x84\x89.pfd"),
    "<script>document.title='run'<script>.pfd",
]
