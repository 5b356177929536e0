"""The first convergence of 10,000 widgets, beside that of 1,000."""

from benchmarks import widgets
from benchmarks.stage import mebibytes, say


def main() -> None:
    for count in (1000, 10_000):
        say(f"{count:,} widgets")
        with (
            widgets.control_plane_with(count) as (kube, folder),
            widgets.serving(kube, folder, "ours") as loop,
        ):
            seconds = widgets.seconds_until_converged(kube, count)
            print(f"{count:,} widgets: {seconds:.1f} s, {mebibytes(loop.pid):.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
