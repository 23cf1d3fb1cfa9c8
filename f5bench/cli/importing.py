"""`import`: results that other tools scored."""

import shlex
from dataclasses import replace

from f5bench import report
from f5bench.cli.commands import Import
from f5bench.cli.parsing import Call
from f5bench.cli.results import show
from f5bench.core import InputError, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.core.settings.report import ReportOptions
from f5bench.results.imported import cases, folder, score_files, systems


def _systems(asked: Import) -> list[systems.Imported]:
    if not asked.files:
        raise InputError("give the files to import, such as _wer_results.jsonl and _sim_results.jsonl")
    if asked.name is not None and not asked.name.strip():
        raise InputError("--name is empty")
    if asked.same_judges_as and (asked.testset or asked.lang or asked.fixed_voices):
        raise InputError(
            "--same-judges-as decides the cases and the claim; leave out --testset, --lang, --fixed-voices"
        )
    listed = cases.of_list(asked.part(TestSetSpec, name=asked.testset)) if asked.testset else None
    found = []
    for name, files in score_files.by_system(asked.files, asked.name).items():
        system = systems.from_files(name, files, fixed_voices=asked.fixed_voices)
        if listed:
            cases.check_fits(name, system.rows.values(), listed)
        found.append(replace(system, language=asked.lang, listed=listed))
    return found


def import_command(call: Call) -> None:
    asked, options = call.read(Import), call.read(ReportOptions)
    new = _systems(asked)
    with store.locked(asked.out):
        report.check_writable(asked.out)
        command = None if (asked.out / "scores").exists() else shlex.join(["f5bench", *call.words])
        latest = folder.add(new, asked.out, command, asked.same_judges_as, options.by)
        boards = report.write_folder(latest, asked.out, command, options)
    sources = [system.identity["files"] for system in new]
    show(call, [result for result in latest if result.identity.get("files") in sources], boards)
