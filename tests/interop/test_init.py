"""What `agentrun init` writes works with each real toolchain, and gives the right verdicts."""

import json
import os
import re
import shutil
from typing import NamedTuple

import pytest

from interop import packages
from interop.packages import ANSWER
from interop.registries import HOSTS, installed, java_trust, maven_plugin, registry
from support.programs import PATH, TOOLS
from support.servers import certificate

pytestmark = [pytest.mark.sandbox, pytest.mark.timeout(900)]


class Project(NamedTuple):
    """Its test compares the text in `source` with that of a library from the registry."""

    pages: object
    files: dict
    source: str
    #: Writes the lock file.
    lock: str = ""


def node(tool):
    package = {"name": "app", "scripts": {"test": "node test.js"}, "dependencies": {"answer": "1"}}
    files = {
        "package.json": json.dumps(package),
        "app.js": f"exports.text = '{ANSWER}'",
        "test.js": "require('assert').equal(require('./app').text, require('answer').text)",
    }
    return Project(packages.npm_package(), files, "app.js", f"{tool} install")


def go(_):
    test = "func TestText(t *testing.T) { if Text != answer.Text { t.Fatal(Text) } }"
    files = {
        "go.mod": "module app\ngo 1.19\nrequire example.com/answer v1.0.0\n",
        "app.go": f'package app\nconst Text = "{ANSWER}"\n',
        "app_test.go": f'package app\nimport ("testing"; "example.com/answer")\n{test}\n',
    }
    return Project(packages.go_module(), files, "app.go", "GOSUMDB=off go mod tidy")


def cargo(_):
    files = {
        "Cargo.toml": '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nanswer = "1"\n',
        "src/lib.rs": f'pub const TEXT: &str = "{ANSWER}";',
        "tests/text.rs": "#[test] fn text() { assert_eq!(app::TEXT, answer::TEXT) }",
    }
    return Project(packages.crate(), files, "src/lib.rs", "cargo generate-lockfile")


JAVA_SOURCE = "src/main/java/App.java"
JAVA = {
    JAVA_SOURCE: f'public class App {{ static String text() {{ return "{ANSWER}"; }} }}',
    "src/test/java/AppTest.java": """
        public class AppTest {
            @org.junit.Test public void text() {
                org.junit.Assert.assertEquals(lib.Answer.text(), App.text());
            }
        }""",
}
LIBRARIES = (("lib", "answer", "1.0"), ("junit", "junit", "4.13.2"))


def maven(folder):
    names = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    libraries = "".join(f"<dependency>{names.format(*each)}</dependency>" for each in LIBRARIES)
    plugins = ("compiler", "resources", "surefire", "dependency")
    pom = f"""
        {names.format("app", "app", "1")}
        <properties>
            <maven.compiler.source>8</maven.compiler.source>
            <maven.compiler.target>8</maven.compiler.target>
        </properties>
        <dependencies>{libraries}</dependencies>
        <build><plugins>{"".join(f"{maven_plugin(n)}</plugin>" for n in plugins)}</plugins></build>
    """
    files = JAVA | {"pom.xml": packages.pom_of(pom)}
    return Project(packages.MavenCentral(folder), files, JAVA_SOURCE)


def gradle(folder):
    libraries = ", ".join(repr(":".join(each)) for each in LIBRARIES)
    script = f"""
        plugins {{ id 'java' }}
        repositories {{ mavenCentral() }}
        dependencies {{ testImplementation {libraries} }}
    """
    files = JAVA | {"build.gradle": script, "settings.gradle": "rootProject.name = 'app'"}
    return Project(packages.MavenCentral(folder), files, JAVA_SOURCE)


PROJECTS = {tool: lambda _, tool=tool: node(tool) for tool in ("npm", "pnpm", "yarn", "bun")}
PROJECTS |= {"go": go, "cargo": cargo, "mvn": maven, "gradle": gradle}
IGNORED = "node_modules\n.yarn\n.pnp.*\ntarget\nbuild\n.gradle\n"


@pytest.mark.parametrize("tool", [pytest.param(n, marks=pytest.mark.tool(n)) for n in PROJECTS])
def test_the_commands_pass_and_then_fail_on_a_broken_source(cli, tmp_path_factory, tool):
    project = PROJECTS[tool](tmp_path_factory.mktemp("library"))
    cli.repo(project.files | {".gitignore": IGNORED})
    tls = certificate(authority := cli.folder("tls") / "ca.pem", *HOSTS)
    options = ["--allow-read", authority.parent]
    package = "pnpm" if tool == "npm" else tool  # the system's npm may trust other certificates
    options += installed(package) if (TOOLS / package).exists() else ()
    options += ("--path", os.path.dirname(shutil.which(tool, path=PATH)))
    options += java_trust(authority) if project.source == JAVA_SOURCE else ()

    def commit():
        cli.git("add", "-A")
        cli.git("commit", "-m", "Change")

    with registry(project.pages, tls) as (_, proxy):
        trust = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO")
        env = {"HTTPS_PROXY": proxy, **dict.fromkeys(trust, authority)}
        if project.lock:
            hosts = [word for name in ("@npm", "@go", "@crates") for word in ("--allow-host", name)]
            cli.sh(project.lock, *options, *hosts, env=env).expect(0)
            commit()
        assert "\nsetup_key = " in cli.run("init", *options, env=env, timeout=500).expect(0).stdout
        commit()
        cli.write(cli.cwd / project.source, project.files[project.source].replace(ANSWER, "wrong"))
        commit()
        done = cli.run("verify", "HEAD", "--base", "HEAD~", env=env, timeout=500)
    (attempt,) = json.loads(cli.run("show", "--json").expect(0).stdout)[0]["attempts"]
    assert (done.code, attempt["failure"]) == (1, "check"), done
    assert attempt["checks"][0]["setup_reused"], done  # from the trial of init
    with open(attempt["checks"][0]["log"]) as log:
        assert re.search("wrong|ComparisonFailure", log.read())  # the test ran, on the new source
