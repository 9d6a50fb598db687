"""The names by which a notebook passes its outputs to the build, Sphinx and an export."""

THIS_RUN_KEY = "this_run"  # in the metadata of an output that shows the current run
DEFAULT_RUN_KEY = "is_default_run"  # the glue key of whether every parameter has its default
EXPORT_VARIABLE = "THESIS_EXPORT"  # names the directory in which a kernel saves figures and tables
CONFIG_LOG_VARIABLE = "THESIS_CONFIG_LOG"  # names the file to which `Chapter` appends its config
FIGURE_FORMATS = ("svg", "pdf", "png")
INTERACTIVE_KEY = "interactive_html"  # output metadata: the markup that a page shows instead
