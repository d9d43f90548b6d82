PYTHON ?= python3
BIN := .venv/bin
SEED ?= 1

.PHONY: install demo test fuzz lint model bench bench-streaming bench-scale dashboards kafka kafka-stop clean

install: .venv/.run

.venv/.run: setup.cfg pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.run
	$(BIN)/pip install --quiet --editable '.[dev,mpi,train]'
	touch $@

.venv/.mpi: .venv/.run
	$(BIN)/pip install --quiet --editable '.[mpi]'
	touch $@

demo: install
	rm -rf out/demo
	$(BIN)/sifter simulate --out out/demo/night -n 500 --seed 7
	$(BIN)/sifter run out/demo/night --out out/demo/results

# The first command compiles the hot loops once, for both of pytest's workers.
test: .venv/.dev
	$(BIN)/python -c 'import sifter; sifter.sift(["tests/data"])'
	$(BIN)/pytest --numprocesses 2 --dist loadfile

.venv/.fuzz: .venv/.dev
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	touch $@

fuzz: .venv/.fuzz
	PYTHONPATH=tests $(BIN)/python -m fuzz

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy sifter
	$(BIN)/lint-imports --no-cache

model: .venv/.dev
	rm -rf build/model
	$(BIN)/sifter train --from-scratch --seed $(SEED) --out build/model
	rm -rf models/shipped && mv build/model models/shipped

# docs/speed.md says what each measures. FILES is where the 18 GB of simulated files go, and should be in memory.
bench: .venv/.dev
	$(BIN)/python benchmarks/window.py
	$(BIN)/python benchmarks/speed.py $(if $(FILES),--folder $(FILES))
	$(BIN)/python benchmarks/shapes.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/ranks.py
	$(if $(SIFTER_TEST_DATA),$(BIN)/python benchmarks/real_speed.py $(SIFTER_TEST_DATA))

bench-streaming: .venv/.mpi
	$(BIN)/python benchmarks/streaming.py $(if $(FILES),--folder $(FILES))
	$(BIN)/python benchmarks/watcher.py

bench-scale: .venv/.mpi
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/season.py

dashboards: .venv/.dev
	$(BIN)/python deploy/grafana/build.py

# One Apache Kafka node on 127.0.0.1:9092, with its data in .kafka.
kafka: .venv/.mpi
	deploy/kafka/kafka.sh start

kafka-stop:
	deploy/kafka/kafka.sh stop

clean:
	rm -rf build dist out *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis
