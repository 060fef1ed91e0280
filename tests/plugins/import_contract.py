"""An import-linter contract: bundled plugins use only what any other plugin could use."""

from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output


class PluginContract(Contract):
    """Plugins are found on disk, and the public modules are listed. So nothing new is unchecked.

    A plugin may import the public modules, the top level of another plugin, and the helpers that
    bundled plugins share, which follow the same rule. The core may import no plugin.
    `mypy --strict` adds that an imported name must be in the module's `__all__`.
    """

    public_modules = fields.SetField(subfield=fields.StringField())
    shared_modules = fields.SetField(subfield=fields.StringField())

    def check(self, graph, verbose):
        plugins = {path.parts[2].removesuffix(".py") for path in Path().glob("plugins/*/*/**/*.py")}
        plugins |= {path.stem for path in Path().glob("plugins/*/*.py")}
        unlisted = plugins - set(self.session_options["root_packages"])
        problems = [f"{name} is missing from root_packages" for name in sorted(unlisted)]
        for importer in sorted(graph.modules):
            for imported in sorted(graph.find_modules_directly_imported_by(importer)):
                if not self._is_allowed(importer.partition(".")[0], imported, plugins):
                    problems.append(f"{importer} may not import {imported}")
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def _is_allowed(self, package, imported, plugins):
        target = imported.partition(".")[0]
        if target == package or target not in {"agentrun", *plugins}:
            return True
        allowed = {*self.public_modules, *self.shared_modules, *plugins}
        return package != "agentrun" and imported in allowed

    def render_broken_contract(self, check):
        for problem in check.metadata["problems"]:
            output.print_error(problem)
