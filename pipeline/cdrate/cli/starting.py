"""Writing a starter study, of any kind that has one in starters/."""

import json
from pathlib import Path

from cdrate.foundation.errors import InputError

STARTERS = Path(__file__).with_name("starters")
KINDS = sorted(path.stem for path in STARTERS.glob("*.toml"))
NEW_STUDY = Path("study.toml")
CODE_FILE = "study_code.py"  # as a starter names it


def write_starter(path: Path, kind: str) -> list[Path]:
    """The study, and then any Python file that it names. If one cannot be written, neither is."""
    if kind not in KINDS:
        raise InputError(f"--kind: {kind!r} is not known; use one of: {', '.join(KINDS)}")
    study = path / NEW_STUDY if path.is_dir() else path
    files = {study: (STARTERS / f"{kind}.toml").read_text(encoding="utf-8")}
    code = STARTERS / f"{kind}.py.txt"
    if code.exists():
        name = f"{study.stem}_code.py"
        in_quotes = json.dumps(name, ensure_ascii=False)[1:-1]  # TOML escapes text as JSON does
        files[study] = files[study].replace(f'"{CODE_FILE}:', f'"{in_quotes}:')
        files[study.with_name(name)] = code.read_text(encoding="utf-8")
    written: list[Path] = []
    for target, text in files.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("x", encoding="utf-8") as file:
                written.append(target)
                file.write(text)
        except OSError as error:
            for each in written:
                each.unlink()
            raise InputError(f"{target}: not written ({error.strerror}); name a new file") from None
    return written
