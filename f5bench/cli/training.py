"""`prepare`, for a test set or a training corpus, and `train`."""

import logging
from pathlib import Path

from f5bench import systems, testsets
from f5bench.cli import profile
from f5bench.cli.commands import FolderOption, Train
from f5bench.cli.output import print_table
from f5bench.cli.parsing import Call, flag
from f5bench.core import InputError, store, workers
from f5bench.core.settings.evaluation import CaseOptions, TestSetSpec
from f5bench.core.settings.training import Corpus, Training
from f5bench.train import ownership

log = logging.getLogger(__name__)


def _testset(wanted: TestSetSpec, out: Path | None, *, recordings: bool = False) -> None:
    if out is not None:
        ownership.check_record(out / "testset.json", "name")
    sets = [testsets.load(one, recordings=recordings) for one in wanted.each]
    facts = [
        {
            "name": testset.name,
            "language": testset.language,
            "cases": len(testset.cases),
            "prompts": len(testset.prompts),
            "recordings": sum(case.recording is not None for case in testset.cases),
            "complete": testset.complete,
            "digest": testset.digest,
        }
        for testset in sets
    ]
    if out is not None:
        rest = [(case.speaker, case.recording and store.digest(case.recording)) for one in sets for case in one.cases]
        record = facts[0] | {"also": facts[1:], "speakers_and_recordings": store.fingerprint(rest)}
        store.write_json(out / "testset.json", record)
    print_table([list(facts[0]), *([str(value) for value in row.values()] for row in facts)])


def _corpus(corpus: Corpus, out: Path) -> None:
    from f5bench.train.prepare import prepare

    report = prepare(corpus, out)
    rows = [["Clips kept", f"{report['clips']} ({report['hours']:.2f} h)"]]
    rows += [[f"Rejected: {reason}", str(count)] for reason, count in report["rejected"].items()]
    rows.append([f"Vocabulary ({report['tokeniser']})", f"{report['vocabulary']} tokens"])
    if report["coverage"] is not None:
        rows.append(
            ["Covered by the starting vocabulary", f"{report['coverage']:.2%}; {len(report['added_tokens'])} added"]
        )
    rows += [
        [f"Clips that share a {part} with {name}", str(count)]
        for name, found in report["overlap"].items()
        for part, count in found.items()
    ]
    print_table(
        [["Corpus", str(out)], *rows],
        [f"{out / 'rejected.jsonl'} lists the rejected rows."] if report["rejected"] else [],
    )


def prepare_command(call: Call) -> None:
    if pipeline := profile.of_call(call):
        if "name" not in call.given:
            recordings = any(systems.kind_of(spec).reads_recording for spec in pipeline.systems.values())
            return _testset(pipeline.testset, pipeline.folder, recordings=recordings)
        name = profile.chosen(call, pipeline.training)[-1]
        pipeline.train_sources(pipeline.training[name].corpus, call)
        return _corpus(pipeline.training[name].corpus, pipeline.folder / "corpora" / name)
    if ("kind" in call.given) == ("testset" in call.given):
        raise InputError("give either --testset or --corpus")
    if others := call.given.keys() & (CaseOptions if "kind" in call.given else Corpus).types():
        raise InputError(f"{flag(min(others))} does not go with {'--corpus' if 'kind' in call.given else '--testset'}")
    if "kind" in call.given:
        return _corpus(call.read(Corpus), call.read(FolderOption).out)
    out = call.read(FolderOption).out if "out" in call.given else None
    return _testset(call.read(TestSetSpec, name=call.given["testset"]), out)


@workers.failing_together()
def train_command(call: Call) -> None:
    if pipeline := profile.of_call(call):
        names = profile.chosen(call, pipeline.training_order)
        for name in names:
            pipeline.train_sources(pipeline.training[name].settings, call)
        pipeline.relaunch(call)
        jobs = [(pipeline.training[n].settings, pipeline.folder / "corpora" / n, pipeline.models / n) for n in names]
    else:
        jobs = [(call.read(Training), call.read(Train).data, call.read(FolderOption).out)]
    from f5bench.train.loop import Trainer

    for settings, data, out in jobs:
        Trainer(settings, data, out).run(resume=bool(pipeline or call.given.get("resume")), replace=bool(pipeline))
        log.info("Trained to %d updates; `f5bench eval --model %s` scores each checkpoint", settings.updates, out)
