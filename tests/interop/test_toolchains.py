"""Real toolchains build a small project in the sandbox, with their default registry and its preset.

The registries are one TLS server on loopback. agentrun reaches it through a parent proxy that knows
their names and no others. The user's home has credential stores, which are denied.
"""

import json
import os
import shutil
import sys

import pytest

from interop import packages
from interop.packages import ANSWER, DEBIAN_MAVEN
from interop.registries import HOSTS, folder_of, installed, java_trust, maven_plugin, registry
from support.harness import KEY
from support.servers import certificate

pytestmark = [pytest.mark.sandbox, pytest.mark.timeout(600)]

STORES = (".m2/settings.xml", ".gradle/gradle.properties", ".npmrc", ".yarnrc.yml")
STORES += (".cargo/credentials.toml", ".config/pip/pip.conf", ".netrc")
JAVA = {
    "src/main/java/App.java": """
        public class App {
            public static void main(String[] args) throws Exception {
                java.io.File.createTempFile("app", null);
                System.out.println(lib.Answer.text());
            }
        }"""
}
BROWSE = """
const { chromium } = require(process.argv[2]);
(async () => {
    const server = require("http").createServer((_, reply) => reply.end("own server"));
    await new Promise((ready) => server.listen(0, "127.0.0.1", ready));
    const browser = await chromium.launch();
    const page = await browser.newPage({ ignoreHTTPSErrors: true });
    for (const url of [`http://localhost:${server.address().port}/`, "https://site.test/"]) {
        await page.goto(url);
        console.log(await page.innerText("body"));
    }
    await page.screenshot({ path: "page.png" });
    await browser.close();
    server.close();
})();
"""


@pytest.fixture(params=["bubblewrap", "landlock", "bubblewrap strict", "landlock strict"])
def confinement(request):
    back_end, *strict = request.param.split()
    return ["--sandbox-backend", back_end, *(["--strict-read"] if strict else [])]


@pytest.fixture(scope="module")
def central(tmp_path_factory):
    return packages.MavenCentral(tmp_path_factory.mktemp("library"))


@pytest.fixture
def build(cli, confinement):
    """Runs a command on a project's files. Returns the hosts that it fetched from, and stdout."""
    for store in STORES:
        cli.write(cli.home / store, "not for the agent")
    authority = cli.cwd / "ca.pem"
    tls = certificate(authority, *HOSTS)

    def build(pages, files, command, *options, env=None):
        for name, text in files.items():
            cli.write(cli.cwd / name, text)
        trust = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO")
        with registry(pages, tls) as (server, proxy):
            env = {"HTTPS_PROXY": proxy, **dict.fromkeys(trust, authority), **(env or {})}
            done = cli.sh(command, *confinement, *options, env=env, timeout=500).expect(0)
        return {request.headers["Host"] for request in server.requests}, done.stdout

    return build


def maven_project():
    pom = f"""
        <groupId>app</groupId><artifactId>app</artifactId><version>1</version>
        <properties>
            <maven.compiler.source>8</maven.compiler.source>
            <maven.compiler.target>8</maven.compiler.target>
        </properties>
        <dependencies><dependency>
            <groupId>lib</groupId><artifactId>answer</artifactId><version>1.0</version>
        </dependency></dependencies>
        <build><plugins>{maven_plugin("compiler")}</plugin>
        {maven_plugin("resources")}</plugin></plugins></build>
    """
    return JAVA | {"pom.xml": packages.pom_of(pom)}


MAVEN = "mvn -B -q compile && java -cp target/classes:$(ls ~/.m2/repository/lib/*/*/*.jar) App"


@pytest.mark.tool("mvn", "javac")
@pytest.mark.parametrize("origin", ["system", "conda-forge"])
def test_maven(cli, build, central, origin):
    options = [
        *java_trust(cli.cwd / "ca.pem"),
        *(installed("mvn") if origin == "conda-forge" else ()),
    ]
    hosts, printed = build(central, maven_project(), MAVEN, "--allow-host", "@maven", *options)
    assert hosts == {"repo.maven.apache.org"} and printed.endswith(f"{ANSWER}\n")


@pytest.mark.tool("mvn", "javac")
def test_maven_reads_the_user_s_repository_without_a_network(cli, build, central):
    repository = cli.home / ".m2/repository"
    for path in filter(os.path.isfile, DEBIAN_MAVEN.rglob("*.*")):
        cli.write(repository / path.relative_to(DEBIAN_MAVEN), path.read_bytes())
    for name in central:
        cli.write(repository / name, central[name])
    options = (*installed("mvn"), "--allow-read", repository)  # this home is in a hidden folder
    assert build({}, maven_project(), "mvn -B -q -o compile", *options)[0] == set()
    assert (cli.cwd / "target/classes/App.class").exists()


@pytest.mark.tool("mvn", "javac")
def test_maven_trusts_the_proxy_that_adds_a_secret(cli, central, tmp_path):
    header = "<property><name>Authorization</name><value>Bearer ${env.TOKEN}</value></property>"
    server = f"<id>central</id><configuration><httpHeaders>{header}</httpHeaders></configuration>"
    settings = f"<settings><servers><server>{server}</server></servers></settings>"
    for name, text in (maven_project() | {"settings.xml": settings}).items():
        cli.write(cli.cwd / name, text)
    options = ("--secret", "TOKEN@repo.maven.apache.org", *installed("mvn"))
    with registry(central, certificate(tmp_path / "ca.pem", *HOSTS)) as (server, proxy):
        env = {"HTTPS_PROXY": proxy, "SSL_CERT_FILE": tmp_path / "ca.pem", "TOKEN": KEY}
        cli.sh("mvn -B -q -s settings.xml process-resources", *options, env=env).expect(0)
    assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {KEY}"}


@pytest.mark.tool("java")
def test_the_jvm_takes_a_home_with_spaces_and_quotes(cli):
    command = 'echo "user.home = $HOME"; java -XshowSettings:properties -version'
    env = {"TMPDIR": cli.folder("""it's a "temp" dir""")}
    done = cli.sh(command, "--sandbox-backend", "landlock", env=env).expect(0)
    assert '"temp"' in done.stdout and done.stdout in done.stderr


@pytest.mark.tool("gradle", "javac")
def test_gradle(cli, build, central):
    script = """
        plugins { id 'application' }
        repositories { mavenCentral() }
        dependencies { implementation 'lib:answer:1.0' }
        application { mainClass = 'App' }
    """
    files = JAVA | {"build.gradle": script, "settings.gradle": "rootProject.name = 'app'"}
    options = ("--allow-host", "@gradle", *installed("gradle"), *java_trust(cli.cwd / "ca.pem"))
    command = "gradle -q jar && gradle -q --no-daemon run"  # two processes use the same caches
    assert build(central, files, command, *options) == (
        {"repo.maven.apache.org"},
        f"{ANSWER}\n",
    )
    cli.expect_nothing_left()  # not even its daemon


@pytest.mark.tool("go")
def test_go(build):
    code = 'package main\nimport "example.com/answer"\nfunc main() { println(answer.Text) }\n'
    files = {"go.mod": "module app\ngo 1.19\nrequire example.com/answer v1.0.0\n", "app.go": code}
    command = "go mod tidy && go build && ./app 2>&1"
    options = ("--allow-host", "@go", "--env", "GOSUMDB=off", "--path", folder_of("go"))
    assert build(packages.go_module(), files, command, *options) == (
        {"proxy.golang.org"},
        f"{ANSWER}\n",
    )


@pytest.mark.tool("cargo")
def test_cargo(build):
    files = {
        "Cargo.toml": '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nanswer = "1"\n',
        "src/main.rs": 'fn main() { println!("{}", answer::TEXT) }',
    }
    options = ("--allow-host", "@crates", *installed("cargo"))
    assert build(packages.crate(), files, "cargo run -q", *options) == (
        {"index.crates.io", "static.crates.io"},
        f"{ANSWER}\n",
    )


@pytest.mark.tool("pnpm")
def test_pnpm(build):
    scripts = {"build": "node -p \"require('answer').text\""}
    files = {"package.json": json.dumps({"dependencies": {"answer": "1"}, "scripts": scripts})}
    command, options = "pnpm install >&2 && pnpm -s build", installed("pnpm")
    assert build(packages.npm_package(), files, command, "--allow-host", "@npm", *options) == (
        {"registry.npmjs.org"},
        f"{ANSWER}\n",
    )


@pytest.mark.tool("pnpm")
def test_corepack_downloads_yarn(build):
    files = {"package.json": json.dumps({"packageManager": "yarn@4.5.0"})}
    options = ("--allow-host", "@npm", *installed("pnpm"))
    assert build(packages.yarn_release(), files, "corepack yarn", *options) == (
        {"repo.yarnpkg.com"},
        f"{ANSWER}\n",
    )


def test_uv(build):
    files = {"pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["answer"]'}
    command = "uv run -q python -c 'import answer; print(answer.TEXT)'"
    python = os.path.dirname(os.path.realpath(sys.executable))
    options = ("--allow-host", "@pypi", "--path", python, *installed("uv"))
    assert build(packages.wheel(), files, command, *options) == (
        {"pypi.org", "files.pythonhosted.org"},
        f"{ANSWER}\n",
    )


@pytest.mark.tool("chromium", "node")
def test_playwright_finds_the_browser_that_the_user_installed(cli, build):
    """The system's Chromium stands in the place where `playwright install` puts its own."""
    import playwright

    package = os.path.join(os.path.dirname(playwright.__file__), "driver/package")
    with open(f"{package}/browsers.json") as file:
        revisions = {each["name"]: each["revision"] for each in json.load(file)["browsers"]}
    cache = cli.home / ".cache/ms-playwright"
    folder = cache / f"chromium_headless_shell-{revisions['chromium-headless-shell']}"
    for platform in ("linux64", "linux-arm64"):
        program = folder / f"chrome-headless-shell-{platform}/chrome-headless-shell"
        cli.program(program, f'exec {shutil.which("chromium")} "$@"')
    options = ("--allow-host", "site.test", "--allow-read", package, "--path", folder_of("node"))
    pages, files = {"/": ANSWER.encode()}, {"browse.js": BROWSE}
    env = {"TMPDIR": None}  # the harness's is too long for the path of Chromium's socket
    assert build(pages, files, f"node browse.js {package}", *options, env=env) == (
        {"site.test"},
        f"own server\n{ANSWER}\n",
    )
    assert (cli.cwd / "page.png").read_bytes().startswith(b"\x89PNG")
