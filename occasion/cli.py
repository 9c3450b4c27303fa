"""The `occasion` command."""

import warnings
from typing import Any

import click

from occasion import OccasionError, __version__
from occasion.commands import building, exporting, indexing, kiosk, measuring, scoring, styling
from occasion.runtime.support.progress import escape_control_characters


class _RootGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # PhotoError reports the same problems.
        warnings.filterwarnings("ignore", module="PIL")
        try:
            return super().invoke(ctx)
        except OccasionError as error:
            raise click.ClickException(escape_control_characters(str(error))) from error


@click.group(
    cls=_RootGroup,
    commands=[
        *scoring.COMMANDS,
        *indexing.COMMANDS,
        *styling.COMMANDS,
        *kiosk.COMMANDS,
        *building.COMMANDS,
        *exporting.COMMANDS,
        *measuring.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="occasion")
def main() -> None:
    """Tell whether an outfit works, and for which occasion."""
