"""`prepare`, for a test set or for a training corpus."""

from pathlib import Path

from f5bench import store, testsets
from f5bench.cli.options import chosen, required, take_profile
from f5bench.cli.output import print_table
from f5bench.config.evaluation import Cases
from f5bench.config.training import Corpus
from f5bench.core import InputError, Json
from f5bench.train import ownership


def _testset(wanted: Cases, out: Path | None) -> None:
    if out is not None:
        ownership.check_record(out / "testset.json", "name")
    sets = [testsets.load(one) for one in wanted.each]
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


def prepare_command(arguments: Json, words: list[str]) -> None:
    if profile := take_profile(arguments):
        if "name" not in arguments:
            _testset(profile.testset, profile.folder)
            return
        for name in chosen(arguments, profile.training):
            _corpus(profile.training[name].corpus, profile.folder / "corpora" / name)
    elif ("corpus" in arguments) == ("testset" in arguments):
        raise InputError("give either --testset or --corpus")
    elif "corpus" in arguments:
        out, kind = Path(required(arguments, "out")), arguments.pop("corpus")
        _corpus(Corpus.of(arguments | {"kind": kind}), out)
    else:
        folder, name = arguments.pop("out", None), arguments.pop("testset")
        _testset(Cases.of(arguments | {"name": name}), Path(folder) if folder else None)
