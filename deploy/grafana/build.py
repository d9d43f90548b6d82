"""Write the dashboards with Grafana's foundation SDK: python deploy/grafana/build.py [FOLDER]"""

import re
import sys
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = model.DataSourceRef(type_val="prometheus", uid="sifter-prometheus")
SHARE, RATE, SECONDS, COUNT = "percentunit", "suffix:/s", "s", "locale"


def query(expression: str, legend: str) -> prometheus.Dataquery:
    """Every series is held to the chosen deployment."""

    def chosen(series: re.Match[str]) -> str:
        return f'{series[1]}{{job="$job"{f",{series[2]}" if series[2] else ""}}}'

    held = re.sub(r"\b(sifter_\w+|up|ALERTS)\b(?:\{(.*?)\})?", chosen, expression)
    return prometheus.Dataquery().datasource(SOURCE).expr(held).legend_format(legend)


def rate(series: str, by: str = "") -> str:
    """Over five minutes, since verdicts come a unit at a time."""
    return f"sum{f' by ({by}) ' if by else ''}(rate({series}[5m]))"


def quantile(share: float, histogram: str, by: str = "le") -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', by)})"


def fill(panel: Any, title: str, about: str, queries: list[prometheus.Dataquery]) -> Any:
    for letter, each in zip("ABCDEF", queries, strict=False):
        panel.with_target(each.ref_id(letter))
    return panel.title(title).description(about).datasource(SOURCE)


def figure(
    title: str, about: str, unit: str, expression: str, legend: str = "", red_from: float | None = None, span: int = 4
) -> stat.Panel:
    steps = [
        model.Threshold(None, "green" if red_from else "text"),
        *[model.Threshold(red_from, "red")] * bool(red_from),
    ]
    panel = (
        stat.Panel()
        .span(span)
        .height(4)
        .unit(unit)
        .text_mode(kinds.BigValueTextMode.VALUE_AND_NAME if legend else kinds.BigValueTextMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )
    return fill(panel, title, about, [query(expression, legend).instant()])


def graph(title: str, about: str, unit: str, lines: dict[str, str], span: int = 8) -> timeseries.Panel:
    """`lines` has each legend's expression."""
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(kinds.LegendDisplayMode.LIST)
        .placement(kinds.LegendPlacement.BOTTOM)
    )
    panel = timeseries.Panel().span(span).height(8).unit(unit).min(0).legend(legend)
    return fill(panel, title, about, [query(expression, name).range() for name, expression in lines.items()])


def board(uid: str, title: str, panels: list[Any]) -> dashboard.Dashboard:
    job = (
        dashboard.QueryVariable("job")
        .label("Deployment")
        .datasource(SOURCE)
        .query('label_values(up{job=~"sifter.*"}, job)')
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    others = dashboard.DashboardLink("Sifter").type(model.DashboardLinkType.DASHBOARDS).tags(["sifter"]).keep_time(True)
    made = dashboard.Dashboard(title).uid(uid).tags(["sifter"]).timezone("utc").refresh("30s").time("now-6h", "now")
    made.tooltip(model.DashboardCursorSync.CROSSHAIR).with_variable(job).link(others)
    for number, panel in enumerate(panels, 1):
        made.with_panel(panel.id(number))
    return made


def throughput() -> dashboard.Dashboard:
    busy = f"{rate('sifter_stage_duration_seconds_sum', 'stage')} / sum by (stage) (sifter_stage_workers)"
    latency = "sifter_verdict_latency_seconds"
    panels = [
        figure("Alerts firing", "News of a new source aside. Prometheus's alerts page says what to do.", COUNT,
               'count(ALERTS{alertstate="firing",severity!="info"}) or vector(0)', red_from=1),
        figure("Services down or stuck", "`sifter status` says why.", COUNT,
               "count(up) - (sum(sifter_healthy) or vector(0))", red_from=1),
        figure("Files read", "Over five minutes.", RATE, rate('sifter_candidates_in_total{stage="read"}')),
        figure("Verdicts stored", "It keeps up if this follows the files read.", RATE, rate("sifter_verdicts_total")),
        figure("Busiest stage", "Near 100%, it is the bottleneck.", SHARE, f"topk(1, {busy})", "{{stage}}", 0.9),
        figure("File to verdict", "The 90th percentile.", SECONDS, quantile(0.9, latency), red_from=300),
        graph("Candidates out", "The lines run together when every stage keeps up.", RATE,
              {"{{stage}}": rate("sifter_candidates_out_total", "stage")}),
        graph("Time busy", "Embedded, read, score and cluster share their workers, so add those three.", SHARE,
              {"{{stage}}": busy}),
        graph("Consumer lag", "Kafka messages, of up to 64 files each. It should keep returning to 0.", COUNT,
              {"{{stage}}": "sum by (stage) (sifter_consumer_lag_messages)"}),
        graph("Latency", "Most of it is the wait for the next unit to fill.", SECONDS,
              {"file to verdict, median": quantile(0.5, latency), "file to verdict, 99%": quantile(0.99, latency),
               "written to read": "max(sifter_read_delay_seconds)"}),
        graph("A round's work", "The 90th percentile.", SECONDS,
              {"{{stage}}": quantile(0.9, "sifter_stage_duration_seconds", "stage, le")}),
        graph("Since the last progress", "It also rises while no files come.", SECONDS,
              {"{{stage}}": "clamp_min(time() - max by (stage) (sifter_last_progress_timestamp_seconds), 0)"}),
        graph("Candidates held", "Up to two units a stream is usual.", COUNT,
              {"{{stage}}": "sum by (stage) (sifter_candidates_held)"}),
        graph("Windows in flight", "Begun, and not yet voted on.", COUNT, {"windows": "sum(sifter_windows_in_flight)"}),
        graph("Rank groups busy", "If all are near 100%, add ranks. An embedded run has none.", SHARE,
              {"group {{group}}": rate("sifter_group_busy_seconds_total", "group")}),
        graph("Memory", "Of each service's first process. It should stay flat.", "bytes",
              {"{{instance}}": "sifter_process_resident_memory_bytes"}, span=12),
        figure("Running", "How many of each service, with which model and version.", COUNT,
               "count by (service, model, version) (sifter_info)", "{{service}} {{model}} {{version}}", span=12),
    ]  # fmt: skip
    return board("sifter-throughput", "Sifter: throughput", panels)


def science() -> dashboard.Dashboard:
    since, stored = "Since the merger, or the embedded run, started.", f"scalar({rate('sifter_verdicts_total')})"
    beams, scores = rate("sifter_beam_candidates_total", "beam"), 'sifter_score_bucket{branch="merged"}'
    shadows, recovered = (
        f"sum by (beam) (increase(sifter_beam_{name}_total[6h]))" for name in ("shadows", "shadows_recovered")
    )
    heat = heatmap.Panel().span(8).height(8).calculate(False).mode(kinds.TooltipDisplayMode.SINGLE)
    spread = query(rate(scores, "le"), "{{le}}").format(PromQueryFormat.HEATMAP).range()
    panels = [
        figure("Files seen", "Since the producers started.", COUNT, 'sum(sifter_candidates_in_total{stage="read"})'),
        *(figure(verdict.title(), since, COUNT, f'sum(sifter_verdicts_total{{verdict="{verdict}"}})')
          for verdict in ("accept", "review", "reject")),
        figure("Duplicates", since, COUNT, "sum(sifter_duplicates_total)"),
        figure("Quarantined", since, COUNT, "sum(sifter_quarantined_total)"),
        figure("New sources", "In the result folder, and neither known pulsars nor interference.", COUNT,
               "max(sifter_new_sources)", span=8),
        figure("Confirmations", "New sources that were seen again on another night.", COUNT,
               "max(sifter_confirmed_sources)", span=8),
        figure("Lost", "Files that were seen and will get no verdict. `sifter status` says why.", COUNT,
               "max(sifter_lost_files)", red_from=1, span=8),
        graph("Discoveries", "Each step up is one. `sifter review` shows them.", COUNT,
              {"new sources": "max(sifter_new_sources)", "confirmations": "max(sifter_confirmed_sources)"}, span=12),
        graph("Sensitivity by beam", "The share of simulated pulsars in real folds that was recovered, over 6 hours.",
              SHARE, {"{{beam}}": f"{recovered} / {shadows}"}, span=12),
        graph("Accepted and for review", "As a share of all verdicts.", SHARE,
              {"{{verdict}}": rate('sifter_verdicts_total{verdict!="reject"}', "verdict") + f" / {stored}"}),
        graph("Candidates by beam", "A line that falls to 0 alone is a dead beam.", RATE, {"{{beam}}": beams}),
        graph("Accepted share by beam", "A pulsar lifts a few beams in turn; interference lifts all at once.", SHARE,
              {"{{beam}}": f"{rate('sifter_beam_accepts_total', 'beam')} / {beams}"}),
        graph("Signs of interference", "A DM below 2, a harmonic of 50 or 60 Hz, or one period in four beams.", SHARE,
              {"{{sign}}": f"{rate('sifter_interference_total', 'sign')} / {stored}"}),
        graph("The branches disagree", "A lasting rise means data unlike the training set.", SHARE,
              {"only {{branch}} passes": f"{rate('sifter_disagreements_total', 'branch')} / {stored}",
               "outliers": f"{rate('sifter_outliers_total')} / {stored}"}),
        graph("Quarantine", "The log names the files.", RATE, {"{{cause}}": rate("sifter_quarantined_total", "cause")}),
        fill(heat, "Scores", "Candidates a second in each band.", [spread]),
        graph("Mean score", "Drift shows as a slope or a step.", "none",
              {"{{branch}}": f"{rate('sifter_score_sum', 'branch')} / {rate('sifter_score_count', 'branch')}"}),
        graph("Score of the top 1%", "The 99th percentile.", "none",
              {"{{branch}}": quantile(0.99, "sifter_score", "branch, le")}),
    ]  # fmt: skip
    return board("sifter-science", "Sifter: the night's science", panels)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for make in (throughput, science):
        text = JSONEncoder(sort_keys=True, indent=1).encode(make().build())
        (folder / f"{make.__name__}.json").write_text(f"{text}\n")
