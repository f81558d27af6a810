"""The commands. Each imports what it needs when it runs, so that --help does not wait for torch."""

import io
import json
import logging
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from pcrobust.errors import PcrobustError

INCOMPLETE = 3
INTERRUPTED = 130

data_root_option = click.option(
    "--data-root", metavar="DIR", help="Holds one folder per dataset. Default: $PCROBUST_DATA, or your cache."
)
device_option = click.option("--device", help="cpu, cuda or cuda:N. Default: CUDA if present.")
limit_option = click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="Use a seeded sample of N clouds of each dataset.",
)


class Commands(click.Group):
    """Keeps exit status 1 for a failed requirement alone."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the console's encoding


@main.command()
@click.argument("suite")
@click.option(
    "--out", type=click.Path(file_okay=False), metavar="DIR", help="Default: results/<suite's name>."
)
@limit_option
@click.option("--only", multiple=True, metavar="EXPERIMENT", help="Run this experiment alone. Repeatable.")
@data_root_option
@device_option
@click.option(
    "--dry-run", is_flag=True, help="Check the suite and show the plan; write and download nothing."
)
def run(dry_run: bool, **options: Any) -> None:
    """Run SUITE: a YAML file, or a built-in suite (quick, paper). Running it again resumes it."""
    from pcrobust.cli.running import run_and_show

    _show_downloads()
    sys.exit(run_and_show(dry_run, **options))


@main.command()
@click.argument("folder", metavar="DIR")
@click.option("--all-attacked", is_flag=True, help="Average over all attacked clouds, as Kim et al. do.")
@click.option("--format", "form", type=click.Choice(["text", "markdown", "csv", "latex"]), default="text")
def report(folder: str, all_attacked: bool, form: str) -> None:
    """Show the tables of an earlier run."""
    from pcrobust.reports.formats import FORMATS
    from pcrobust.running.results import load_results

    click.echo(FORMATS[form](load_results(folder), all_attacked))


@main.command(name="list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_plugins(as_json: bool) -> None:
    """List the attacks, defenses, models and datasets, with their parameters."""
    from pcrobust.cli.catalogue import catalogue, catalogue_text
    from pcrobust.plugins.registry import Registry

    plugins = catalogue(Registry())
    click.echo(json.dumps(plugins, indent=1) if as_json else catalogue_text(plugins))


@main.command()
@click.argument("model")
@click.option("--dataset", default="modelnet40", show_default=True, help="A name, or '{name: ..., ...}'.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Default: <model>.safetensors.")
@click.option("--epochs", type=click.IntRange(min=1), metavar="N", help="Short for --recipe '{epochs: N}'.")
@click.option("--published", is_flag=True, help="Start from the authors' recipe, not from the short one.")
@click.option(
    "--recipe", default="{}", help="Changes to the recipe, such as '{rotate: false, batch_size: 16}'."
)
@click.option("--seed", default=0, show_default=True)
@limit_option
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
