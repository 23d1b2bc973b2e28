from watchers.changes import Files, Span, dump, load, merge


def test_a_file_that_was_added_stays_added_until_it_goes():
    changes = [
        Files({"b": "added", "c": "added"}),
        Files({"a": "modified", "b": "modified", "c": "deleted"}),
    ]
    assert merge(changes) == Files({"a": "modified", "b": "added", "c": "deleted"})


def test_spans_merge_by_rank_and_survive_storage():
    spans = [Span((10, "10.5"), (11, "11.5")), Span((9, "9.5"), (9, "9.5"))]
    assert merge([load(dump(span)) for span in spans]) == Span((9, "9.5"), (11, "11.5"))


def test_a_span_that_holds_earlier_rows_marks_what_it_is_merged_into():
    spans = [Span((9, 9), (9, 9), again=True), Span((10, 10), (11, 11))]
    assert merge([load(dump(span)) for span in spans]).again
    assert not load(dump(spans[1])).again


def test_a_long_list_is_summed_up():
    files = Files(dict.fromkeys("abcde", "added"))
    assert str(load(dump(files))) == "added a, added b, added c and 2 more"
