"""Refresh the libraries that the dashboard ships: `python -m devtools.vendor_dashboard`.

Each becomes one ES module with only what the dashboard uses. Nothing else in the project needs
Node.
"""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

VENDOR = Path(__file__).parent.parent / "src/swarmboard/server/dashboard/static/vendor"
BUNDLER = "esbuild@0.28.2"
VERSIONS = {
    "preact": "11.3.0",
    "htm": "3.1.1",
    "uplot": "1.6.32",
    "@dagrejs/dagre": "3.1.5",
    "diff": "10.0.1",
    "jsonc-parser": "3.3.1",
}
#: Packages that another one has built in. Their licences ship too.
BUILT_IN = ["@dagrejs/graphlib"]
MODULES = {
    "preact.js": """
        import { h } from "preact";
        import htm from "htm";
        export const html = htm.bind(h);
        export { render } from "preact";
        export * from "preact/hooks";
    """,
    "uplot.js": 'export { default } from "uplot";',
    "dagre.js": 'export { Graph, layout } from "@dagrejs/dagre";',
    "diff.js": 'export { diffArrays, diffWordsWithSpace } from "diff";',
    "jsonc.js": 'export { parseTree } from "jsonc-parser";',
}
_BUNDLING = ["--bundle", "--minify", "--format=esm", "--main-fields=module,main"]


def build(folder: Path) -> Path:
    """Install the packages in a scratch folder, and return the new vendor folder inside it."""
    pinned = [f"{name}@{version}" for name, version in VERSIONS.items()]
    install = ["npm", "install", "--prefix", ".", "--ignore-scripts", BUNDLER, *pinned]
    subprocess.run(install, cwd=folder, check=True)
    packages, built = folder / "node_modules", folder / "vendor"
    (built / "licenses").mkdir(parents=True)
    for name, source in MODULES.items():
        command = [packages / ".bin/esbuild", *_BUNDLING, f"--outfile={built / name}"]
        subprocess.run(command, cwd=folder, input=source, text=True, check=True)
    shutil.copyfile(packages / "uplot/dist/uPlot.min.css", built / "uplot.css")
    for name in [*VERSIONS, *BUILT_IN]:
        (licence,) = (packages / name).glob("LICENSE*")
        shutil.copyfile(licence, built / "licenses" / f"{name.rpartition('/')[2]}.txt")
    (built / "README.md").write_text(
        "Made by `python -m devtools.vendor_dashboard` from these npm packages, whose licences\n"
        "are in `licenses/`. Do not edit.\n\n" + "".join(f"- {each}\n" for each in pinned)
    )
    return built


def main() -> None:
    with TemporaryDirectory() as folder:
        built = build(Path(folder))
        shutil.rmtree(VENDOR, ignore_errors=True)
        shutil.copytree(built, VENDOR)


if __name__ == "__main__":
    main()
