"""Small valid inputs for the fuzzer to begin from."""

import gzip
import struct

import numpy as np
import pyarrow as pa
from made_archives import CANDS, archive, history, noise, polyco, t2predict
from made_files import made_records, pfd_bytes, phcx_text, pulsar_cube, synthetic_pfd

from sifter.clustering.votes import VOTE
from sifter.scoring.verdicts import MergeSettings
from sifter.stream.batches import Candidates, Entry
from sifter.stream.chunks import Chunk
from sifter.wire import rows
from sifter.wire.messages import Scores, Votes, encode_scores, encode_votes

FOLD_NUMBERS = ("sample_s", "mjd_topo", "mjd_bary", "v_over_c", "lowest_channel_mhz", "channel_width_mhz", "dm")
_ZSTD = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_PSRCAT = """PSRJ     J0530+0021
RAJ      05:30:12.50              2    ref
DECJ     +00:21:30.0              1
DM       85.8                     2
P0       0.0730960
P1       4E-15
PEPOCH   55000
@-----
PSRJ     J0600+2326
ELONG    90.0
ELAT     0.0
F0       242.5241
F1       -1e-15
BINARY   BT
PB       1.0
FB0      1e-5
A1       2.0
ECC      0.1
@-----
"""
_FEATURES = "".join(f"{140.5 - n},55.6,-0.23,-0.69,3.19,19.1,7.97,74.2,{n % 2}\n" for n in range(3))
_HEADINGS = ",".join(f"{c} {m}" for c in ("profile", "dm") for m in ("mean", "std", "skew", "kurt")) + ",class\n"


def _saved(*texts):
    """Each also as a spreadsheet with decimal commas saves it."""
    return [form.encode() for text in texts for form in (text, text.replace(",", ";").replace(".", ","))]


def _small_pfd(name, shape):
    fields = synthetic_pfd(name)
    return fields._replace(cube=pulsar_cube(shape=shape, width=1), stats=fields.stats[: shape[0], : shape[1]])


def pfds():
    files = [
        pfd_bytes(_small_pfd(*kind)) for kind in (("pulsar", (3, 2, 8)), ("series", (4, 1, 8)), ("msp", (1, 1, 8)))
    ]
    position = files[0].index(b"05:30:")
    return [*files, files[0][:position] + files[0][position + 32 :]]


def folds():
    """For `targets.fold`: three sizes, then numbers."""
    seeds = []
    for fields in map(synthetic_pfd, ("pulsar", "pulsar_topo")):
        numbers = [getattr(fields, name) for name in FOLD_NUMBERS]
        numbers += [*fields.period_topo, *fields.period_bary, *fields.fold_frequency, *fields.stats[0, 0]]
        body = struct.pack("<34d", *numbers, *fields.cube[0, 0, :11])
        seeds += [bytes(shape) + body for shape in ((0, 0, 7), (3, 1, 14), (70, 66, 3))]
    return seeds


def phcxs():
    time, band = np.split(np.random.default_rng(0).integers(0, 255, (5, 8)), [3])
    return [phcx_text(time, band), phcx_text(time, band, "PDMP", 400), gzip.compress(phcx_text(time, band), mtime=0)]


def archives():
    sources = {"HISTORY": history(0.1, 8, dedispersed=1), "POLYCO": polyco(10, 1e-4), "T2PREDICT": t2predict(10, 1e-4)}
    return [
        archive(noise((3, 1, 2, 8)), keywords={"DM": 30.0}),
        archive(noise((1, 4, 1, 8)), keywords={"CHAN_BW": -10.0}),
        *(archive(noise((3, 2, 2, 8)), tables=[source], PERIOD=None) for source in sources.items()),
    ]


def archive_numbers():
    """For `targets.subints`: four sizes, then numbers."""
    numbers = [30.0, 0.1, 1e-4, 10.0, 10.0, 1200.0, 10.0, 1.0, 0.5, 100.0, *np.random.default_rng(0).normal(size=11)]
    shapes = (0, 0, 0, 7), (3, 1, 5, 14), (70, 0, 66, 3)
    return [bytes(shape) + struct.pack("<21d", *numbers) for shape in shapes]


def cands():
    return [CANDS.read_bytes()[:1400]]


def catalogues():
    presto = "#;PSRJ;;RAJ;;DECJ;;F0;;DM;\n;;;(hms);;(dms);;(Hz);;;\n1;J0530+00;r;05:30;0;00:21;0;13.681;1e-3;85.8;0\n"
    tables = (
        'Name,RA,Dec,P (ms),DM\n,hms,dms,ms,pc/cm3\n"J0530+00",05:30:12,+00:21:30,73.096,85.8\n',
        "# psr,f0,dm,ra_deg,dec_deg,pdot,mjd,binary\nA,13.6806,85.8,82.5,0.35,1e-15,60000,no\nB,2,*,,,,,BT\n",
        "name,gl,gb,P (us),dm,pdot\n,deg,deg,,,1e-15\nA,203.1(2),-17.8,73096(2),85.8 ± 0.3,1.2\nTotal,,,1,1,\n",
        "source_id,status,labels,fundamental_period_s,period_s,period_error_s,dm,ra_deg,dec_deg\n"
        "S01,new,T1_CAND,0.073096,0.1462,1e-6,85.8,82.5,0.35\n",
    )
    return [_PSRCAT.encode(), presto.encode(), *_saved(*tables)]


def birdies():
    return _saved(
        "#Freq Width\n13.68 0.05 2 1 0\nP 0531+21 10\nB 29.7 0.2 # Crab\n",
        "Freq,Width (bins)\n242.5,3,mains hum\n",
        "#Freq #harm\n10.0 8\n",
    )


def pointings():
    return _saved("observation,beam,ra_deg,dec_deg\npulsar,,10.5,1\nmsp,2,20,2\n", "file,ra,dec\n/a/msp,05:30,-00:21\n")


def tables():
    arff = "@relation made\n% Comment\n@attribute class {0,1}\n@data\n"
    return _saved(_FEATURES, _HEADINGS + _FEATURES, arff + _FEATURES, "a.pfd," + _FEATURES.replace("1\n", "RFI\n"))


def labels():
    full = "beam_name,mjd_start,pepoch,f0_opt,f1_opt,dm_opt,png_path,classification\n"
    full += "cfbf00000,60500.25,60500.25037,87.5373128,0.0,24.5433,plots/a_00000012.png,T1_CAND\n"
    return _saved(full, "beamid,utc,png,classification\n0,2024-07-09T06:00:00,plots/b.png,RFI\n0,,c,UNCAT\n")


def _chunks():
    files = [Entry(f"/night/{n}\udcff.pfd", 1, 2, f"{n:032x}", "", "Parkes", "scan", 3) for n in range(2)]
    skipped = [files[0], Entry("/night/bad.pfd", 0, 2, reason="empty file", seen_ns=3)]
    some = Candidates(files, {"records": made_records(2), "cnn_log_odds": np.ones(2, "f4")})
    return [Chunk("s", 1, 5, 6, some, skipped, True), Chunk("s", 2, 0, 0, some.take([]), [], True)]


def _with_near_misses(messages):
    """The first also backwards, twice over and compressed, which changing a few bytes would never give."""
    table = rows.deserialise(messages[0])
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema, options=_ZSTD) as writer:
        writer.write_table(table)
    others = table[::-1], pa.concat_tables([table, table])
    return [*messages, *map(rows.serialise, others), sink.getvalue().to_pybytes()]


def chunks():
    return _with_near_misses([rows.encode_chunk(chunk) for chunk in _chunks()])


def scores():
    return _with_near_misses([encode_scores(Scores("m", 1, 2, chunk), MergeSettings(1, 1, 0)) for chunk in _chunks()])


def votes():
    cast = np.array([(0.9, False, 3), (0.1, True, -1)], VOTE)
    units = [(np.arange(count), np.ones((count, 3), "f4"), cast[:count], cast[:count]) for count in (2, 0)]
    return _with_near_misses([encode_votes(Votes("m", "s", 1, 2, 6, *unit)) for unit in units])
