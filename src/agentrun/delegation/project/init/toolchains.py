"""Detects projects of Node, Go, Rust, the JVM and make."""

import re

from agentrun.delegation.project.init.node_key import node_key
from agentrun.delegation.project.init.recipe import Folder, Key, Recipe

_LOCKFILES = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_GRADLE = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
# The setups of these tools only download.
_GO_KEY = Key.of("go.mod", "go.sum", "go.work", "go.work.sum")
_CARGO_KEY = Key.of("Cargo.toml", "Cargo.lock", ".cargo/", "rust-toolchain*")
_MAVEN_KEY = Key.of("pom.xml", "mvnw", ".mvn/")
_GRADLE_KEY = Key.of("*.gradle", "*.gradle.kts", "gradle*", "*.lockfile", "buildSrc/")


def node_tests(folder: Folder) -> Recipe | None:
    script = str(folder.table("package.json", "scripts").get("test", ""))
    return _node(folder, "test") if script and "no test specified" not in script else None


def node_build(folder: Folder) -> Recipe | None:
    """The next best check of a package that has no tests."""
    scripts = folder.table("package.json", "scripts")
    name = next((name for name in ("check", "build", "lint") if name in scripts), None)
    return _node(folder, name) if name else None


def _node(folder: Folder, script: str) -> Recipe:
    package = folder.table("package.json")
    named = str(package.get("packageManager")).partition("@")[0]
    locked = [name for name, files in _LOCKFILES.items() if folder.first(*files)]
    tool = named if named in _LOCKFILES else next(iter(locked), "npm")
    install = f"{tool} install"
    if tool in locked:
        is_berry = tool == "yarn" and "\n__metadata:" in folder.text("yarn.lock")
        frozen = "--immutable" if is_berry else "--frozen-lockfile"
        install = "npm ci" if tool == "npm" else f"{install} {frozen}"
    # Without CI, some runners wait for changes or write missing snapshots. `bun test` is built in.
    check = f"CI=true {tool} {'' if script == 'test' and tool != 'bun' else 'run '}{script}"
    needs = any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces"))
    if tool == "npm" and not needs:
        return Recipe("Node", (check,))
    return Recipe(f"Node ({tool})", (check,), (install,), ("@npm",), key=node_key(folder, tool))


def go(folder: Folder) -> Recipe | None:
    if folder.first("go.work"):  # there, `./...` does not reach the other modules
        check = "go list -m -f '{{.Path}}/...' | xargs go test"
        return Recipe("Go", (check,), ("go mod download",), ("@go",), key=_GO_KEY)
    if not folder.first("go.mod"):
        return None
    if folder.first("vendor/modules.txt") or "require" not in folder.text("go.mod"):
        return Recipe("Go", ("go test ./...",))
    return Recipe("Go", ("go test ./...",), ("go mod download",), ("@go",), key=_GO_KEY)


def cargo(folder: Folder) -> Recipe | None:
    if not folder.first("Cargo.toml"):
        return None
    fetch = "cargo fetch --locked" if folder.first("Cargo.lock") else "cargo fetch"
    check = "cargo test --offline" + " --workspace" * ("workspace" in folder.table("Cargo.toml"))
    return Recipe("Rust (cargo)", (check,), (fetch,), ("@crates",), key=_CARGO_KEY)


def jvm(folder: Folder) -> Recipe | None:
    """Both tools download more while they test, so the checks need Maven Central too."""
    if folder.first("pom.xml"):
        mvn = "./mvnw" if folder.first("mvnw") else "mvn"
        # It only fills the cache, and fails where one module needs another's build.
        setup = f"{mvn} -B -q --fail-never dependency:go-offline"
        return Recipe("Java (Maven)", (f"{mvn} -B test",), (setup,), (), ("@maven",), _MAVEN_KEY)
    if folder.first(*_GRADLE):
        gradle = f"{'./gradlew' if folder.first('gradlew') else 'gradle'} --no-daemon"
        check, setup = f"{gradle} test", f"{gradle} -q dependencies"
        return Recipe("Java (Gradle)", (check,), (setup,), ("@gradle",), ("@maven",), _GRADLE_KEY)
    return None


def make(folder: Folder) -> Recipe | None:
    text = folder.text(folder.first("GNUmakefile", "makefile", "Makefile") or "")
    rules = re.findall(r"(?m)^(\w[^:=#\n]*)::?(?![:=])", text)
    targets = {target for names in rules for target in names.split()}
    name = next((name for name in ("test", "check", "tests") if name in targets), None)
    return Recipe("make", (f"make {name}",)) if name else None
