"""The look of a figure, and its place in a page."""

from base64 import b64encode
from io import BytesIO

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLOURS = ("#0b62a4", "#e0740b", "#1a9460", "#c8323c", "#8559b5", "#8a5a3c", "#d862ad", "#5f6b76", "#1ba9c0")


def new_figure(x_title: str, y_title: str, size: tuple[float, float] = (10, 4.6)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(xlabel=x_title, ylabel=y_title, axisbelow=True)
    axes.grid(color="#e6e9ed")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def curve_figure(metric: str, size: tuple[float, float] = (10, 4.6)) -> tuple[Figure, Axes]:
    """For validation scores by epoch."""
    figure, axes = new_figure("Epoch", f"Validation {metric}", size)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure, axes


def as_source(figure: Figure) -> str:
    """What an image's `src` takes."""
    image = BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"


def as_pdf(figure: Figure) -> bytes:
    """With TrueType fonts, since many publishers refuse matplotlib's usual Type 3."""
    image = BytesIO()
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(image, format="pdf", metadata={"CreationDate": None})
    return image.getvalue()
