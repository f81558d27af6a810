"""The commands. Each imports what it needs when it runs, so that --help does not wait for torch."""

import io
import json
import logging
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import click

from pcrobust.errors import InputError, PcrobustError

INCOMPLETE = 3
INTERRUPTED = 130
ENTRY = "A name, or '{name: ..., ...}'. Repeatable."

plugin_option = click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE", help="A Python file with plugins. Repeatable."
)
data_root_option = click.option(
    "--data-root", metavar="DIR", help="Holds one folder per dataset. Default: $PCROBUST_DATA, or your cache."
)
device_option = click.option("--device", help="cpu, cuda or cuda:N. Default: CUDA if present.")
limit_option = click.option(
    "--limit",
    type=int,
    metavar="N",
    help="Use a seeded sample of N clouds of each dataset.",
)


class Commands(click.Group):
    """Keeps exit status 1 for a failed requirement alone."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit, BrokenPipeError:
            raise
        except (PcrobustError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(getattr(error, "exit_status", INCOMPLETE))
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Run the same command again to resume.", err=True)
            sys.exit(INTERRUPTED)
        except Exception:
            traceback.print_exc()
            sys.exit(INCOMPLETE)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pcrobust")
def main() -> None:
    """Adversarial robustness for 3D point cloud classifiers.

    Exit status: 0 done, 1 a requirement failed, 2 bad usage or input, 3 incomplete.
    """
    if isinstance(stdout := sys.stdout, io.TextIOWrapper):
        click.get_current_context().call_on_close(partial(stdout.reconfigure, errors=stdout.errors))
        stdout.reconfigure(errors="backslashreplace")  # names may not fit the console's encoding


@main.command()
@click.argument("suite")
@click.option(
    "--out", type=click.Path(file_okay=False), metavar="DIR", help="Default: results/<suite's name>."
)
@limit_option
@click.option("--seed", type=int, metavar="N", help="Seed the attacks with N. The sample of clouds stays.")
@click.option("--only", multiple=True, metavar="EXPERIMENT", help="Run this experiment alone. Repeatable.")
@click.option(
    "--model", "models", multiple=True, metavar="ENTRY", help=f"Replaces the suite's models. {ENTRY}"
)
@click.option("--dataset", "datasets", multiple=True, metavar="ENTRY", help=f"Replaces its datasets. {ENTRY}")
@plugin_option
@data_root_option
@device_option
@click.option(
    "--ray", metavar="ADDRESS", help="Spread the shards over Ray workers: local, or a cluster's address."
)
@click.option(
    "--dry-run", is_flag=True, help="Check the suite and show the plan; write and download nothing."
)
def run(**options: Any) -> None:
    """Run SUITE: a YAML file, or a name such as quick, standard or paper. Running it again resumes it."""
    from pcrobust.cli.running import run_and_show

    _show_downloads()
    sys.exit(run_and_show(**options))


@main.command()
@click.option("--model", required=True, metavar="ENTRY", help="A name, or '{name: ..., ...}'.")
@click.option("--dataset", required=True, metavar="ENTRY", help="A name, or '{name: ..., ...}'.")
@plugin_option
@data_root_option
@device_option
def check(**options: Any) -> None:
    """Show a model's clean accuracy and, if that is low, find the cause. It attacks nothing.

    The exit status is 1 if the model is not ready as it is given.
    """
    from pcrobust.cli.checking import check_and_show

    _show_downloads()
    sys.exit(check_and_show(**options))


@main.command()
@click.argument("folder", metavar="DIR")
@click.option("--all-attacked", is_flag=True, help="Average over all attacked clouds, as Kim et al. do.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "csv", "latex", "html", "summary", "junit"]),
    default="text",
)
def report(folder: str, all_attacked: bool, form: str) -> None:
    """Print the tables, the page or the gate's verdict of an earlier run."""
    from pcrobust.reports.files import FORMATS
    from pcrobust.results.results import load_results

    click.echo(FORMATS[form](load_results(folder), all_attacked))


@main.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "latex", "csv", "json"]), default="text"
)
def compare(first: str, second: str, form: str) -> None:
    """Show what changed from the run in folder A to that in B, paired by cloud.

    The exit status is 2 if no row can be compared. To fail on a regression, require a baseline in the suite.
    """
    from pcrobust.reports.comparing import FORMATS
    from pcrobust.results import comparison

    found = comparison.compare(first, second)
    click.echo(FORMATS[form](found))
    sys.exit(0 if found.changes else InputError.exit_status)


@main.command()
@click.argument("folder", metavar="DIR")
@click.option("--format", "form", type=click.Choice(["ply", "npz", "png", "pdf"]), required=True)
@click.option("--row", "rows", multiple=True, metavar="ID", help="Export this row alone. Repeatable.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Default: DIR/export.")
def export(folder: str, form: str, rows: tuple[str, ...], out: Path | None) -> None:
    """Write a run's successful adversarial clouds (ply, npz) or its figures (png, pdf)."""
    from pcrobust.reports.export import export_files
    from pcrobust.results.results import load_results

    results = load_results(folder)
    out = out or results.path.parent / "export"
    click.echo(f"Wrote {len(export_files(results, form, out, rows))} files to {out}.")


@main.command(name="list")
@click.option("--json", "form", flag_value="json", help="Print JSON.")
@click.option("--markdown", "form", flag_value="markdown", help="Print a reference page.")
@plugin_option
def list_plugins(form: str | None, plugins: tuple[str, ...]) -> None:
    """List the attacks, defenses, models, datasets, training schemes and metrics, with their parameters."""
    from pcrobust.cli.catalogue import catalogue, catalogue_markdown, catalogue_text
    from pcrobust.plugins.registry import Registry

    found = catalogue(Registry(plugins))
    show = catalogue_markdown if form == "markdown" else catalogue_text
    click.echo(json.dumps(found, indent=1) if form == "json" else show(found))


@main.command()
@plugin_option
def schema(plugins: tuple[str, ...]) -> None:
    """Print the JSON Schema of suite files, with the parameters of every plugin."""
    from pcrobust.plugins.registry import Registry
    from pcrobust.suites.json_schema import suite_schema

    click.echo(json.dumps(suite_schema(Registry(plugins)), indent=1))


@main.command()
@click.argument("model")
@click.option("--dataset", metavar="ENTRY", help="A name, or '{name: ..., ...}'. Default: modelnet40.")
@click.option(
    "--scheme", metavar="ENTRY", help="standard (default), adversarial, manifold, metasets or your own."
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Default: <model>.safetensors.")
@click.option("--epochs", type=click.IntRange(min=1), metavar="N", help="Short for --recipe '{epochs: N}'.")
@click.option("--published", is_flag=True, help="Start from the authors' recipe, not from the short one.")
@click.option(
    "--recipe", default="{}", help="Changes to the recipe, such as '{rotate: false, batch_size: 16}'."
)
@click.option("--seed", default=0, show_default=True)
@limit_option
@plugin_option
@data_root_option
@device_option
def train(**options: Any) -> None:
    """Train MODEL: a name, or '{name: ..., ...}'. Running the command again resumes it."""
    from pcrobust.cli.training import train_and_show

    _show_downloads()
    train_and_show(**options)


def _show_downloads() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pcrobust").setLevel(logging.INFO)
