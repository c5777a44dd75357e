"""Copies the licences of conda packages, and of all that they depend on. Part of tools/wheel.

python collect_notices.py PREFIX TARGET PACKAGE...
"""

import json
import shutil
import sys
from pathlib import Path


def main(prefix: Path, target: Path, wanted: list[str]) -> None:
    records = [json.loads(path.read_text()) for path in (prefix / "conda-meta").glob("*.json")]
    installed = {record["name"]: record for record in records}
    while wanted:
        record = installed.get(wanted.pop())
        if not record or (folder := target / record["name"]).exists():
            continue
        folder.mkdir(parents=True)
        (folder / "PACKAGE").write_text(f"{record['name']} {record['version']}: {record.get('license')}\n")
        if (licences := Path(record["extracted_package_dir"], "info", "licenses")).is_dir():
            shutil.copytree(licences, folder, dirs_exist_ok=True)
        wanted += [dependency.split()[0] for dependency in record["depends"]]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
