"""Untrusted text stays text, and a person's edits to a description stay."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentrun.publishing.description import Description, described_receipt
from agentrun.views.markdown import block, code, inert, sentence

PIECES = [*"@#!/`*_~|\\<>&[]()\n\r 1a", "```", "ann", "close", "<!--", "&#64;", "![a](b)", "<b>"]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
FIRST = Description(first="a1", receipt="a1", title="One", text="The first\nreceipt")
SECOND = replace(FIRST, receipt="b2", title="Two", text="The second receipt")


@pytest.mark.parametrize(
    "marked",
    [
        "@·ann (@·org/team) _@·ann_ @·**ann** \\@·ann",
        "Closes #·1, me/shop#·2, !·3, GH-·4, gl-·5, [issue:·6] and #·**7**",
        "fixes https://a.test/me/shop/issues/·1 https://a.test/a/b/-/work_items/·2 /pull/·3",
        "Resolves: SHOP-·12, SHOP-·13 and OPS-·1",
        "&·commat;ann &·#x40;ann",
        "text\n/·close\n  /·assign me\n/·ok-to-test",
        "[·skip ci] [·CI SKIP] [·no ci] [·skip actions]\n\nskip·-checks: true",
        "<·!-- /agentrun -->",
        "ann@example.com, C# and #include, a != b, #!/bin/sh, a && b, # 1\n/usr/bin/env is kept",
        "SHOP-12: Fix UTF-8 and SHA-256 in high-level code",
    ],
)
def test_exactly_the_words_that_a_forge_acts_on_are_split(marked):
    assert inert(marked.replace("·", ""), "·") == marked


@given(texts)
def test_nothing_active_is_left_and_nothing_is_lost(text):
    assert not re.search(r"(?m)(?<![a-z0-9])@\w|[#!]\d|^/\w+$|<!--", inert(text))
    assert inert(text).replace("\u200b", "") == text
    assert inert(once := inert(text, " "), " ") == once


@given(texts)
def test_no_text_becomes_markup_or_leaves_its_place(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(f"- a {code(text)} b {sentence(text)} c\n\n{block(text)}\n\nend")
    line, end = (token for token in tokens if token.type == "inline")
    assert {child.type for child in line.children} <= {"text", "code_inline"}
    assert end.content == "end" and [token.type for token in tokens].count("fence") == 1


def test_an_untouched_description_is_replaced_whole():
    assert SECOND.merged_into("One", FIRST.body()) == ("Two", SECOND.body())
    saved = FIRST.body().replace("\n", "\r\n")
    assert FIRST.merged_into("One", saved) == ("One", saved)


@pytest.mark.parametrize(
    "edited",
    [
        FIRST.body().replace("first\n", "first, checked by me,\n"),
        FIRST.body().removesuffix("<!-- /agentrun -->") + "Mine",
        "All mine",
    ],
)
def test_an_edited_receipt_is_kept_and_the_new_one_follows_it(edited):
    title, body = SECOND.merged_into("Mine", edited)
    assert (title, body) == ("Mine", f"{edited}\n\n{SECOND.body()}")
    assert SECOND.merged_into(title, body) == (title, body)
    third = replace(SECOND, receipt="c3")
    assert third.merged_into(title, body)[1] == f"{edited}\n\n{third.body()}"
    assert (described_receipt(body, "a1"), described_receipt(body, "other")) == ("b2", None)


def test_repeating_adds_nothing_to_an_edited_receipt():
    edited = FIRST.body().replace("receipt\n", "result\n")
    assert FIRST.merged_into("One", edited) == ("One", edited)
