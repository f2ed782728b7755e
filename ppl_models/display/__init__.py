"""Stories, plots and pages. Users reach these through methods, which import them when needed."""

import lazy_loader

from ppl_models import importing

# These load Matplotlib, so their users import them only when a figure is asked for.
_PLOTS = ["effect_plots", "fit_plots", "group_plots", "table_plots", "verdict_plots"]
_import_name, _, _ = lazy_loader.attach(__name__, submodules=_PLOTS)


def __getattr__(name: str) -> object:
    with importing.collector_paused():
        return _import_name(name)
