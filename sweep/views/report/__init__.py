"""One HTML file that shows a study, with everything that it needs inside.

The template writes the words and escapes them. The script draws charts and the table from JSON.
"""

import time
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sweep.results.leaders import pareto_leaders
from sweep.results.study import Study
from sweep.results.summaries import lineage_table
from sweep.spec.credentials import redact
from sweep.spec.domains import canonical
from sweep.spec.names import short
from sweep.store.files import replacing
from sweep.store.paths import display_path
from sweep.views import text
from sweep.views.advice import advise
from sweep.views.confirmation import findings_sentences, findings_table
from sweep.views.overview import Overview
from sweep.views.report import attachments
from sweep.views.report.series import chart_data
from sweep.wording import counted

# In this order, since each uses those before it.
_SCRIPTS = ("trials", "filter", "table", "axes", "charts", "curves", "parallel", "drawing", "page")


def write_report(study: Study, path: Path) -> None:
    """Writes the study's report to `path`, replacing any file there in one step."""
    state, here = study.state, files(__name__)
    overview, pareto = Overview(state), pareto_leaders(state)
    findings, schedule = study.confirmation, []
    if overview.top and any(trial.parent is not None for trial in state.trials):
        schedule = lineage_table(state, overview.top[0].trial).to_pylist()
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    scripts = [plotly, *(here / f"{name}.js" for name in _SCRIPTS)]
    template = _environment().from_string((here / "page.html").read_text("utf-8"))
    page = template.render(
        study=study,
        spec=state.spec,
        overview=overview,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        advice=advise(state),
        verdicts=findings and findings_sentences(state, findings),
        contenders=findings and list(zip(*findings_table(findings), strict=True)),
        pareto=pareto,
        schedule=schedule,
        data=chart_data(state, pareto, [ancestor["trial"] for ancestor in schedule]),
        failures=attachments.failures(study),
        pictures=attachments.pictures(study),
        runs=attachments.runs(study),
        style=(here / "page.css").read_text("utf-8"),
        scripts=[script.read_text("utf-8") for script in scripts],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as aside:
        aside.write_text(page, "utf-8")


def _environment() -> Environment:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else text.printable(value),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "number": text.number,
        "thousands": "{:,}".format,
        "counted": counted,
        "duration": text.duration,
        "short": short,
        "canonical": canonical,
        "redact": redact,
        "path": display_path,
    }
    return environment
