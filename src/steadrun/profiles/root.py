"""The resource root: prompts, profiles, skills and tool packs, as files. See its RESOURCE.md."""

from dataclasses import dataclass
from pathlib import Path

from steadrun.errors import SetupError
from steadrun.profiles.documents import Document, nearest, read_document
from steadrun.settings import Settings

PACKAGED = Path(__file__).with_name("resources")
DEFAULT_AGENT = "chat"
SUFFIXES = (".yml", ".yaml")


class Resource(Document):
    """What every resource may say of itself."""

    version: str | None = None
    owner: str | None = None
    scope: str | None = None
    description: str = ""


class Prompt(Resource):
    text: str


@dataclass(frozen=True)
class Root:
    folders: tuple[Path, ...]
    """The user's, if there is one, and then the packaged one."""
    variant: str | None

    @classmethod
    def of(cls, settings: Settings) -> "Root":
        own = settings.resources and settings.resources.expanduser()
        if own and not own.is_dir():
            raise SetupError(f"STEADRUN_RESOURCES is {str(own)!r}, which is not a folder")
        return cls((own.resolve(), PACKAGED) if own else (PACKAGED,), settings.profile)

    def names(self, kind: str) -> list[str]:
        files = (path for folder in self.folders for path in entries(folder, kind))
        return sorted(
            {p.name.lower().partition(".")[0] for p in files if p.suffix.lower() in SUFFIXES}
        )

    def find(self, kind: str, name: str, besides: tuple[Path, ...] = ()) -> Path:
        """`besides` lets a file build on the one that it overrides."""
        wanted = [stem + suffix for stem in self.stems(name) for suffix in SUFFIXES]
        for folder in self.folders:
            present = {
                path.name.lower(): path for path in entries(folder, kind) if path not in besides
            }
            if found := next((present[file] for file in wanted if file in present), None):
                return found
        raise SetupError(f"{kind} holds no {name!r}: {nearest(name.lower(), self.names(kind))}")

    def stems(self, name: str) -> list[str]:
        return [f"{name}.{self.variant}".lower(), name.lower()] if self.variant else [name.lower()]

    def prompt(self, name: str) -> str:
        return read_document(Prompt, self.find("prompts", name)).text.strip()


def entries(folder: Path, kind: str) -> list[Path]:
    """List a root's folder of one kind, however its name is cased."""
    homes = (home for home in folder.iterdir() if home.name.lower() == kind and home.is_dir())
    return sorted(path for home in homes for path in home.iterdir())
