"""One table for the paper: systems down, test sets across."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from f5bench.core import store
from f5bench.report import latex, markdown, notes
from f5bench.results import published
from f5bench.results.leaderboard import Board, Entry
from f5bench.results.records import Judge

_LABEL = "tab:results"
_SUBSET, _FAILED, _MIXED = "§", "†", "‡"
_LATEX_MARKS = {_SUBSET: r"$\S$", _FAILED: r"$\dagger$", _MIXED: r"$\ddagger$"}  # text fonts may be bitmaps
_ABSENT = "\N{EN DASH}"


@dataclass(frozen=True)
class _Cell:
    text: str
    mark: str = ""  # leads to a remark under the table
    bold: bool = False

    def markdown(self) -> str:
        text = markdown.escape(self.text)
        return (f"**{text}**" if self.bold else text) + (self.mark and f"<sup>{self.mark}</sup>")

    def latex(self) -> str:
        text, mark = latex.escape(self.text), _LATEX_MARKS.get(self.mark, self.mark)
        mark = mark and rf"\textsuperscript{{{mark}}}"
        if self.text and self.mark == _FAILED:  # it takes no room, so that the digits stay aligned
            mark = rf"\rlap{{{mark}}}"
        return (rf"\textbf{{{text}}}" if self.bold else text) + mark


_Lines = list[list[_Cell]]
_Column = tuple[Board, str]  # a leaderboard and one of its metrics


def _name(system: str, setting: str) -> str:
    return f"{system} ({setting})" if setting else system


def _order(entry: Entry, systems: Sequence[str]) -> tuple[int, ...]:
    """The references, then each system's settings from the cheapest."""
    if entry.first.facts.reference is not None:
        return 0, entry.first.facts.reference
    return 1, systems.index(entry.first.system), entry.first.sampling.evaluations if entry.first.sampling else 0


class _Table:
    """Each leaderboard has columns of its own, so a column never mixes lists or judges."""

    def __init__(self, boards: Sequence[Board], *, with_published: bool) -> None:
        self.boards = [board for board in boards if board.first.judges]
        self.columns: list[_Column] = [(board, metric) for board in self.boards for metric in board.first.judges]
        self.entries = [entry for board in self.boards for entry in board.entries]
        self.figures = [published.for_table(board) if with_published else [] for board in self.boards]
        self.with_published = with_published
        judges = dict.fromkeys((metric, board.first.judges[metric].name) for board, metric in self.columns)
        shared = [(metric, name) for metric, name in judges if sum(metric == other for other, _ in judges) > 1]
        self.judge_marks = {judge: chr(ord("a") + at % 26) * (1 + at // 26) for at, judge in enumerate(shared)}

    def heading(self, board: Board) -> _Cell:
        return _Cell(board.name, "" if board.first.testset.complete else _SUBSET)

    def metric(self, column: _Column) -> tuple[_Cell, Judge]:
        judge = column[0].first.judges[column[1]]
        return _Cell(judge.title, self.judge_marks.get((column[1], judge.name), "")), judge

    def _is_mixed(self, label: str) -> bool:
        """Did models that differ make the results that share this label?"""
        own = [entry.first for entry in self.entries if entry.label == label]
        own = [result for result in own if result.sampling or result.summary.rtf]  # a folder differs for each test set
        return any(result.identity != own[0].identity for result in own)

    def _score(self, label: str, column: _Column) -> _Cell:
        board, metric = column
        entry = next((entry for entry in board.entries if entry.label == label), None)
        if entry is None:
            return _Cell(_ABSENT)
        text = f"{entry.summary.intervals[metric].mean:.{board.first.judges[metric].spec.digits}f}"
        return _Cell(text, _FAILED if entry.missing else "", bold=entry.ranks.get(metric) == 1)

    def _ours(self, *, references: bool) -> _Lines:
        systems = [entry.first.system for entry in self.entries]
        chosen = [entry for entry in self.entries if entry.is_reference == references]
        rows = {entry.label: entry for entry in sorted(chosen, key=lambda entry: _order(entry, systems))}
        return [
            [_Cell(_name(entry.first.system, entry.setting()), _MIXED if self._is_mixed(label) else "")]
            + [self._score(label, column) for column in self.columns]
            for label, entry in rows.items()
        ]

    def _published(self) -> _Lines:
        values: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        for board, figures in zip(self.boards, self.figures, strict=True):
            for figure in figures:
                values[_name(figure.system, figure.setting)][board.name, figure.metric] = figure.value
        return [
            [_Cell(f"{name}, published"), *(_Cell(own.get((b.name, metric), _ABSENT)) for b, metric in self.columns)]
            for name, own in values.items()
        ]

    def sections(self) -> list[_Lines]:
        return list(filter(None, [self._ours(references=True), self._ours(references=False), self._published()]))

    def caption(self) -> str:
        bold = " Bold marks the best evaluated system, and those that a paired test (5%) cannot tell from it."
        return "Mean scores over utterances." + bold * any(entry.ranks for entry in self.entries)

    def _about_the_judges(self) -> Iterator[_Cell]:
        judges = sorted(map(self.metric, self.columns), key=lambda pair: pair[0].mark)
        names = dict.fromkeys((f"{judge.title.removesuffix(' %')}: {judge.name}.", cell.mark) for cell, judge in judges)
        yield from (_Cell(*name) for name in names)
        yield from map(_Cell, dict.fromkeys(judge.note for _, judge in judges if judge.note))

    def _about_the_published(self) -> Iterator[_Cell]:
        if sources := sorted({figure.source for figures in self.figures for figure in figures}):
            yield _Cell(f"Published figures are quoted from {'; '.join(sources)}. They are not tested against ours.")
        if lacking := [board.name for board, own in zip(self.boards, self.figures, strict=True) if not own]:
            yield _Cell(f"No published figure has the list and the judges of {', '.join(lacking)}.")

    def remarks(self) -> Iterator[_Cell]:
        """Here a mark stands before its text."""
        if parts := [f"{b.name} ({len(b.first.rows)} cases)" for b in self.boards if not b.first.testset.complete]:
            yield _Cell(f"Not a whole published list, so not comparable with papers: {', '.join(parts)}.", _SUBSET)
        if failed := [
            f"{entry.label} on {board.name} ({entry.missing} of {entry.summary.expected})"
            for board in self.boards
            for entry in board.entries
            if entry.missing
        ]:
            yield _Cell(f"Missing clips count as failures: {', '.join(failed)}.", _FAILED)
        if any(self._is_mixed(entry.label) for entry in self.entries):
            yield _Cell("The model's weights, precision or vocoder differ between the columns.", _MIXED)
        yield from self._about_the_judges()
        for board in self.boards:
            if board.first.testset.synthetic:
                yield _Cell(f"All speech in {board.name} is synthetic.")
        if fixed := [b.name for b in self.boards if b.entries[-1].ranks and b.resampled != "speakers"]:
            yield _Cell(f"On {', '.join(fixed)}, the tests are only about the voices in the list.")
        yield from map(_Cell, notes.about_the_systems([result for b in self.boards for result in b.results]))
        if self.with_published:
            yield from self._about_the_published()


def _markdown(table: _Table) -> str:
    header = ["System"]
    for column in table.columns:
        cell, judge = table.metric(column)
        arrow = "↑" if judge.spec.higher_is_better else "↓"
        header.append(f"{table.heading(column[0]).markdown()} {cell.markdown()} {arrow}")
    body = [[cell.markdown() for cell in line] for section in table.sections() for line in section]
    remarks = [f"- {_Cell('', one.mark).markdown()}{markdown.escape(one.text)}" for one in table.remarks()]
    return "\n\n".join([table.caption(), markdown.grid([header, *body]), "\n".join(remarks)]).rstrip() + "\n"


def _latex(table: _Table) -> str:
    names, rules, metrics, last = [""], [], ["System"], 1
    for board in table.boards:
        count = len(board.first.judges)
        names.append(rf"\multicolumn{{{count}}}{{c}}{{{table.heading(board).latex()}}}")
        rules.append(rf"\cmidrule(lr){{{last + 1}-{last + count}}}")
        last += count
    for cell, judge in map(table.metric, table.columns):
        metrics.append(cell.latex() + (r"\,$\uparrow$" if judge.spec.higher_is_better else r"\,$\downarrow$"))
    lines = [latex.row(names), " ".join(rules), latex.row(metrics)]
    for section in table.sections():
        lines += [r"\midrule", *(latex.row([cell.latex() for cell in line]) for line in section)]
    remarks = [_Cell("", one.mark).latex() + latex.escape(one.text) for one in table.remarks()]
    return f"{latex.PREAMBLE}\n\n{latex.table(latex.escape(table.caption()), _LABEL, last, lines, remarks)}\n"


def write(boards: Sequence[Board], folder: Path, *, with_published: bool = False) -> None:
    """Write table.md and table.tex in `folder`.

    Args:
        with_published: add the papers' figures, in the columns that have the papers' list and judge.
    """
    table = _Table(boards, with_published=with_published)
    store.write(folder / "table.md", _markdown(table))
    store.write(folder / "table.tex", _latex(table))
