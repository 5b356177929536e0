"""The first convergence of 10,000 widgets, beside that of 1,000."""

from benchmarks import widgets
from benchmarks.stage import mebibytes, say


def main() -> None:
    for count in (1000, 10_000):
        for program in ("ours", "bare"):
            say(f"{count:,} widgets: {program}")
            with (
                widgets.control_plane_with(count) as (kube, folder),
                widgets.serving(kube, folder, program) as process,
            ):
                seconds = widgets.seconds_until_converged(kube, count)
                if program == "ours":
                    widgets.wait_until_ready(kube)
                print(
                    f"{program}, {count:,} widgets: {seconds:.1f} s, {mebibytes(process.pid):.0f} MiB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
