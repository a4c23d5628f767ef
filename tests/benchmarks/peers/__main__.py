"""linbench beside its peers, each result verified. `nox -s peers -- [SECTION...] [--dry]`.

Each section's table replaces the one of its name in the docs, unless `--dry` is given.
"""

import argparse
from pathlib import Path

import cluster
import commands
import doors
import epochs
import fits
import ordinary
import pages

DOCS = Path(__file__).resolve().parents[3] / "docs"
SECTIONS = {
    "ordinary": ordinary.ordinary,
    "ordinary-other": ordinary.other_ordinary,
    "small": ordinary.small,
    "numpy-path": ordinary.numpy_path,
    "fit": fits.whole_fits,
    "fit-other-shapes": fits.other_shapes,
    "lasso": fits.lasso,
    "sgd": fits.sgd,
    "epoch": epochs.against_stock,
    "epoch-other-shapes": epochs.other_shapes,
    "preparation": epochs.preparation,
    "cd": epochs.coordinate_descent,
    "fair": epochs.fair_contest,
    "features": doors.features,
    "commands": commands.whole_processes,
}
ON_REQUEST = {"dask": cluster.measure}  # writes 8 GB to the temporary folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS | ON_REQUEST))
    parser.add_argument("--dry", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS | ON_REQUEST):
        parser.error(f"no such section: {', '.join(unknown)}")
    # Found first, so that no table is measured only to have nowhere to go.
    places = {name: pages.page_of(DOCS, name) for name in options.sections or SECTIONS}
    for name, page in places.items():
        text = (SECTIONS | ON_REQUEST)[name]()
        print(f"## {name}\n\n{text}\n", flush=True)
        if not options.dry:
            pages.write(page, name, text)


if __name__ == "__main__":
    main()
