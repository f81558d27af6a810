"""The folder that a run writes to."""

from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pcrobust.errors import InputError, PcrobustError, explain
from pcrobust.reports.files import ReportFiles
from pcrobust.support.files import remove_scratch_files


class OutputFolder(ExitStack):
    """Held for a whole run. Until the run has ended well, its reports say that it has not."""

    def __init__(self, suite: Path | str, named: Path | str | None, dry_run: bool = False) -> None:
        super().__init__()
        self.path, self.dry_run, self._held = Path(named or Path("results", Path(suite).stem)), dry_run, False
        self.reports = ReportFiles(self.path)
        if not dry_run and self.reports.show_a_verdict:
            self.hold()

    def hold(self) -> None:
        """Create it, and keep other runs out."""
        if self._held:
            return
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if (
                Path(lock.lock_file).exists() and Path(lock.lock_file).stat().st_size
            ):  # locking would empty it
                raise InputError(f"{lock.lock_file} was not written by pcrobust; choose another folder")
            self.enter_context(lock)
        except Timeout:
            raise InputError(
                f"another run is using {self.path}; wait for it, or choose another folder"
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        self._held, self.reports = True, ReportFiles(self.path)
        remove_scratch_files(self.path, self.path / "figures", *self.path.glob("store/*"))
        self.reports.write_stop("the latest run has not finished")  # for a kill, which allows no last word
        self.push(self._report_error)

    def _report_error(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            with suppress(PcrobustError, OSError):
                self.reports.write_stop(
                    "the run was interrupted" if isinstance(error, KeyboardInterrupt) else explain(error)
                )
