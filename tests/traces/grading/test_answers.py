"""What is read as the answer, for each kind of wording that can mislead a grader."""

import random
import re
import time
from fractions import Fraction

import pytest

from cotstates.traces.grading.grade import grade
from cotstates.traces.records import Trace

R, W, U = True, False, None
PETS = "Which one purrs?\nA) dog\nB) cat\nC) vitamin A\nD) not enough information"
SIZES = "How large is it?\n(A) 2\n(B) -2\n(C) 12\n(D) $2\\sqrt{3}$"


def graded(response, answer, question="q", grader="auto", **fields):
    return grade([Trace(question=question, response=response, answer=answer, **fields)], grader)[0]


def check(rows, question="q", graders=("auto",)):
    found = [
        (response, answer, grader, trace.correct, trace.extracted_answer)
        for response, answer, expected in rows
        for grader in graders
        if (trace := graded(response, answer, question, grader)).correct is not expected
    ]
    assert not found, "\n".join(map(repr, found))


def test_a_number_inside_an_expression_is_not_the_answer():
    rows = [
        (r"\boxed{5y}", "5", W),
        (r"\boxed{5t}", "5", W),
        (r"\boxed{5 \oplus ?}", "5", U),
        (r"\boxed{3ab}", "3", W),
        (r"\boxed{-2,9}", "-2", W),
        (r"\boxed{(4, 1)}", "4", U),
        (r"\boxed{(4, 1)}", "5", W),
        (r"\boxed{\pm 3}", "3", W),
        (r"\boxed{5!}", "120", R),
        (r"\boxed{5!}", "5", W),
        (r"\boxed{x > 5}", "5", U),
        (r"\boxed{x = 5}", "5", R),
        (r"\boxed{7 - i}", "7", W),
        (r"\boxed{\frac{3}{x}}", "3", W),
        (r"\boxed{e^2}", "2", W),
        (r"\boxed{\binom{5}{2}}", "10", R),
        (r"\boxed{3 \times 10^{2}}", "300", R),
        ("The answer is 5y.", "5", W),
        ("The answer is 2^10.", "2", W),
        ("The answer is 2^10.", "1024", R),
        ("The answer is 3√2.", "3", W),
        ("The answer is sqrt(49).", "7", R),
        ("The answer is 4π.", "4", W),
        ("The answer is 5².", "25", R),
        ("The answer is ±3.", "3", W),
        ("The answer is n + 1.", "1", W),
        ("The answer is 3:45.", "3", U),
        ("The answer is $5!$.", "120", R),
        ("The answer is 5!", "5", R),
        (r"So the area is $9\pi$.", "9", W),
        (r"So the side is \(4\sqrt{2}\).", "2", W),
        ("The answer is 2:00 pm.", "2", R),
        (r"The answer is 2 \(\frac{2}{3}\) cups.", "2", W),
        ("The answer is 18 - a fair price.", "18", R),
        ("The answer is 18 because 6 * 3 = 18 and 18 - 1 = 17.", "18", R),
        ("The answer is 18 (check: 18 / 3 = 6).", "18", R),
        ("The answer is 2 * (3 + 4) = 14.", "14", R),
        ("The answer is $5$ when $x = 2$.", "5", R),
        ("The answer is (18).", "18", R),
        ("The answer is *18*.", "18", R),
        ("The answer is 5 squared.", "25", R),
        ("The answer is the square root of 5.", "5", W),
        ("The answer is more than 5.", "5", U),
        (r"\boxed{6 t}", "6", W),
        (r"\boxed{\text{(C) } 12}", "12", R),
        ("1. She has 5. <br> 2. So 5 - 2 = 3 are left. <br>", "3", R),
        ("She came 3rd.", "3", R),
        (r"\boxed{\frac{10}{3} \approx 3.33}", "10/3", R),
    ]
    check(rows, graders=("auto", "number", "math"))


def test_a_minus_is_kept_and_a_dash_is_not_one():
    minuses = [f"The answer is {sign}7." for sign in "-\u2212\u2013\u2014\u2011\uff0d"] + [
        "The answer is - 7.",
        "The answer is negative 7.",
        "The answer is minus seven.",
        "The answer is $-7$.",
        r"The answer is -\$7.",
        "It is 7 degrees below zero.",
        "So x = - 7.",
        r"\boxed{-\,7}",
        r"\boxed{\text{-}7}",
        r"\boxed{- \frac{14}{2}}",
        r"\boxed{\frac{14}{-2}}",
        "答案是-7。",
        "答案是负7。",
    ]
    dashes = ["Answer:\n- 7", "Answer:- 7", "The answer is\u20147.", "In all:\n- 7 eggs"]
    check([(said, gold, gold == "-7") for said in minuses for gold in ("7", "-7")])
    check([(said, gold, gold == "7") for said in dashes for gold in ("7", "-7")])


def test_units():
    rows = [
        ("The answer is 9.", "9 km", R),
        ("The answer is 9.", "9km", R),
        ("The answer is 9 kilometres.", "9 km", R),
        ("The answer is 9000 m.", "9 km", R),
        ("The answer is 9 m.", "9 km", W),
        ("The answer is 9 kg.", "9 km", U),
        ("The answer is 19 km.", "9 km", W),
        (r"\boxed{9}", r"9\text{ cm}^2", R),
        (r"\boxed{9 \, \text{cm}^2}", "9", R),
        ("The answer is 9 m/s.", "9", R),
        ("The answer is 9m.", "9", R),
        ("The answer is 9.", "9 apples", R),
        ("The answer is 9.", "9 square feet", R),
        ("The answer is $9.", "9 dollars", R),
        ("The answer is 9.", "9°C", R),
        ("答案是9。", "9个", R),
        ("The answer is 5 am.", "5 pm", W),
        ("The answer is 2 hours 30 minutes.", "2", U),
        ("The answer is 120 minutes, or 2 hours.", "2", R),
        (r"\boxed{6}", "6m", W),
        ("The answer is 4 dozen.", "48", R),
        ("The answer is $1.5k.", "1500", R),
        ("The answer is $2k, since $x = 2$.", "2000", R),
        ("The answer is $5k-$3k = $2k.", "2000", R),
        ("The answer is $2k + 1$.", "$1 + 2k$", R),
        (r"The answer is \(2k - 1\).", "2000", W),
        ("The answer is 2021-03-04.", "2021-04-03", W),
        ("The answer is 2021-03-04.", "2021-03-04", R),
        ("The answer is 50.", "50 Cent", U),
    ]
    check(rows)


def test_several_boxes_and_hedges():
    rows = [
        (r"So $x = \boxed{2}$ or $x = \boxed{5}$.", "5, 2", R),
        ("\\[\\boxed{2}\\]\nand\n\\[\\boxed{5}\\]", "2, 5", R),
        (r"So \boxed{2} and \boxed{6}.", "2, 5", W),
        (r"So \boxed{2} or \boxed{5}.", "5", U),
        (r"Either \boxed{2} or perhaps \boxed{5}.", "2", U),
        (r"So \boxed{0.5} or \boxed{\frac{1}{2}}.", "0.5", R),
        (r"Al has \boxed{2} and Bo \boxed{5}, so the total is \boxed{7}.", "7", R),
        ("So \\boxed{2}.\nThat was wrong. It is \\boxed{5}.", "5", R),
        ("So \\boxed{2}. Wait, I misread. The answer is 5.", "2", W),
        (r"So \boxed{2}, put in \boxed{} as told.", "2", R),
        (r"So \boxed{2}. I used the form \boxed{answer}.", "2", R),
        (r"So \boxed{2}. I used the \boxed command.", "2", R),
        (r"I will use \boxed{}. The answer is 2.", "2", R),
        (r"\boxed{2 \text{ or } 5}", "2", U),
        (r"\boxed{\text{no solution}} for n = 5", "5", W),
        ("The answer is either 2 or 5.", "5", U),
        ("The answer is 2 cats or maybe 5 cats.", "2", U),
        ("The answer is between 2 and 5.", "5", U),
        ("The answer is 2-5.", "-3", U),
        ("The answer is 2 and 5.", "2", U),
        ("The answer is not 5.", "5", U),
        ("It is 2, not 5.", "2", R),
        ("She has 5. The answer is impossible to tell.", "5", U),
        ("The answer is 2. If the answer is 5, the sum fails.", "2", R),
    ]
    check(rows)
    check(rows[:12], graders=("math",))


def test_a_response_that_runs_on_is_graded_on_its_own_question():
    question = "Tom has 4 pens and finds 3. How many has he?"
    responses = [
        "4+3=7\n#### 7\n\nQuestion: Sue has 9 hats and sells 1. How many?\nAnswer: 8\n#### 8",
        "4+3=7\n#### 7\nSue has 9 hats and sells 1. How many?\n9-1=8\n#### 8",
        "The answer is 7.\n\nQ: Sue has 9 hats. How many?\nA: The answer is 9.",
        "So \\boxed{7}.\n\n**Problem 2:** Add 1 and 1.\n\\boxed{2}",
        "He has 7 pens.\n\nQuestion: Sue has 9 hats and sells 1. How many?\nAnswer: 8",
        "The answer is 7.<|endoftext|>Human: Add 1 and 1.\nThe answer is 2.",
        "答案是7。\n\n问题\uff1a1加1是多少\n答案是2。",
        "#### 7\nThat needed 1 sum.",
        "#### 6\nNo, is that so? I made a mistake.\n#### 7",
        f"Question: {question}\nAnswer: 7\n\nQuestion: What is 1+1?\nAnswer: 2",
        "Q: How many at first?\nThe answer is 4.\nQ: And then?\nThe answer is 7.",
        "#### 1\nHe has 4.\n#### 2\nHe ends with 7.",
        "#### Step 1\nHe has 4.\n#### Conclusion\nHe ends with 7.",
    ]
    check([(response, "7", R) for response in responses], question)


def test_option_letters():
    rows = [
        *((f"Answer: {both}", "B", U) for both in ("B, C", "B/C", "BC", "(B) and (C)", "B或C")),
        ("The answer is B or maybe C.", "B", U),
        ("The answer is not B.", "B", U),
        ("The answer is definitely not option B.", "B", U),
        ("The answer is neither A nor B.", "B", U),
        ("The answer is not the cat.", "B", U),
        ("The answer is B. Wait, the answer is not B.", "B", U),
        ("答案不是B。", "B", U),
        ("The answer is B, not A.", "B", R),
        ("The answer is not A but B.", "B", R),
        ("Answer: B, A is too loud.", "B", R),
        ("The answer is vitamin A.", "C", R),
        ("The answer is not enough information.", "D", R),
        ("So $\\boxed{A = 3\\pi}$.\nAnswer: B", "B", R),
        (r"\boxed{A = 3}", "A", U),
        ("Answer: b, c", "B", U),
        ("Answer: B) cat, A) dog", "B", U),
        ("The answer is anything but B.", "B", U),
        ("So B is the correct answer.", "B", R),
        ("The answer is B.", "cat", R),
        ("The answer is A.", "cat", W),
        ("So it must be **B**.", "B", R),
        ("Answer: A and B", "A, B", R),
        ("Answer: BA", "AB", R),
        ("Answer: A", "AB", W),
        ("Answer: A or B", "AB", U),
    ]
    check(rows, PETS)
    numeric = [("-2", "B"), ("12.0", "C"), (r"2\sqrt{3}", "D"), ("x = 2", "A")]
    check([(rf"\boxed{{{said}}}", letter, R) for said, letter in numeric], SIZES)


def test_other_languages():
    announcements = [
        "答案是{}。再算1遍。",
        "答案为\uff1a{}",
        "【答案】{}\n共2步。",
        "答えは{}です。2回確かめた。",
        "정답은 {}입니다.\n2번 확인했다.",
        "La respuesta correcta es {}. Lo revisé 2 veces.",
        "La réponse est {}. Vérifié 2 fois.",
        "Die Antwort lautet {}. Ich habe 2 Mal geprüft.",
        "A resposta final é {}. Conferi 2 vezes.",
        "La risposta è {}. Controllato 2 volte.",
        "Ответ: {}. Проверено 2 раза.",
        "Đáp án là {}. Đã thử 2 lần.",
        "उत्तर {} है। 2 बार जाँचा।",
    ]
    for said, other in (("B", "A"), ("36", "2")):
        rows = [
            (a.format(said), gold, gold == said) for a in announcements for gold in (said, other)
        ]
        check(rows, PETS)
    check(
        [(said, "B", R) for said in ("所以选B。", "故选\uff1a\uff22", "答案是B选项", "应选(B)")],
        PETS,
    )
    rows = [
        ("答案是3.5万。", "35000", R),
        ("答案是3万5千。", "35000", R),
        ("答案是2亿。", "200000000", R),
        ("答案是二十四。", "24", R),
        ("答案是5千克。", "5000", W),
        ("答案是8\uff0c因为10-2=8\uff0c8+1=9。", "8", R),
        ("答\uff1a3箱一共有12本。", "12", R),
        ("一共12本。\n验算\uff1a12÷3=4", "12", R),
        ("Die Antwort ist 3,5.", "3.5", R),
        ("Die Antwort ist 3,5.", "3", W),
        ("Die Antwort ist 1.200.", "1200", U),
        ("La réponse est 1 200.", "1200", R),
        ("The answer is one hundred and twenty.", "120", R),
        ("The answer is two thirds.", "2", W),
        ("정답은 서울입니다.", "서울", R),
        ("答案\uff1a不是", "是", W),
    ]
    check(rows, "有3箱书。")


def test_answers_that_are_symbols():
    rows = [
        ("So the answer is ] } >", "] } >", R),
        ("So the answer is ]}>.", "] } >", R),
        ('So the answer is "] )".', "] )", R),
        ("**Answer:** `> >`", "> >", R),
        (r"\boxed{\} )}", "} )", R),
        ("So the answer is ) ] which closes all.", ") ]", R),
        ("The stack is empty.\n) ]", ") ]", R),
        ("So the answer is ] )", ") ]", W),
        ("So the answer is ) ] ]", ") ]", W),
        ("The answer is <.", "<", R),
        ("The answer is =.", "=", R),
        ("The answer is ...", ")", U),
        ("I give up.", ")", U),
        ("The answer is C.", "C++", W),
    ]
    check(rows)


def test_answers_in_brackets_and_tags():
    forms = [
        "[[{}]]",
        "My verdict: <<{}>>",
        "[ANSWER]{}[/ANSWER] after 3 tries",
        "[ANSWER]\n{}\n[/ANSWER]",
        "[ANSWER]\nassert f(3) == {}\n[/ANSWER]",
        "Action 3: Finish[{}]",
        "<answer> {} </answer> in 3 steps",
        "<answer>\nI took 3 steps.\nThe answer is {}.\n</answer>",
        "<final_answer>{}</final_answer>",
        "<|begin_of_box|>{}<|end_of_box|>",
        "The answer is [{}].",
        '{{"final_answer": "{}", "why": "not 3, A or Oslo"}}',
    ]
    for said, other in (("B", "A"), ("42", "3"), ("Bergen", "Oslo")):
        responses = ["I weighed A, 3 and Oslo.\n" + form.format(said) for form in forms]
        check([(text, gold, gold == said) for text in responses for gold in (said, other)], PETS)
        assert {graded(text, said, PETS).extracted_answer for text in responses} == {said}


@pytest.mark.parametrize(
    ("response", "answer", "fields", "expected"),
    [
        (r"So she earns \$1,200 in 3 days. The answer is \$1,200.", "5", {}, "1,200"),
        (r"\boxed{\frac{\pi}{2}}", r"\frac{\pi}{2}", {}, r"\frac{\pi}{2}"),
        ("The answer is the cat.", "A", {}, "B"),
        ("The answer is 4.", "4", {"correct": False}, "4"),
        (r"So \boxed{4}.", None, {"correct": True}, "4"),
        ("The answer is (B).", None, {}, "B"),
        ("The answer is 4.", "4", {"correct": True, "extracted_answer": "four"}, "four"),
        ("The answer is 4.", "4", {"extracted_answer": "stale"}, "4"),
        ("The answer is 4.", "4", {"truncated": True}, None),
        ("Hm.", "4", {}, None),
    ],
)
def test_what_was_read_is_kept(response, answer, fields, expected):
    assert graded(response, answer, PETS, **fields).extracted_answer == expected


def spellings(value):
    size = abs(value)
    if size.denominator == 1:
        bodies = [str(size), f"{int(size):,}", f"{size}.00", f"{int(size):,}".replace(",", "{,}")]
    else:
        bodies = [str(size), rf"\frac{{{size.numerator}}}{{{size.denominator}}}", str(float(size))]
    signs = ["-", "\u2212", "\u2013"] if value < 0 else [""]
    return [sign + body for sign in signs for body in bodies]


def test_any_spelling_of_a_number_is_right_against_itself_alone():
    rng = random.Random(0)
    frames = [r"So $\boxed{%s}$.", "The answer is %s.", "#### %s", "**Answer:** $%s$", "答案是%s。"]
    before = ["", "Step 1: 12 + 30 = 42.\n\n", "<think>The answer is 77.</think>\n"]
    after = ["", "\nI hope this helps!", "\n\nQuestion: What is 6 + 71?\nThe answer is 77."]
    for _ in range(150):
        size = rng.randrange(1, 10 ** rng.randint(1, 5))
        value = Fraction(rng.choice([-1, 1]) * size, rng.choice([1, 1, 2, 8]))
        said = rng.choice(frames) % rng.choice(spellings(value))
        response = rng.choice(before) + said + rng.choice(after)
        trace = graded(response, str(value))
        assert trace.correct is True, response
        assert graded(rf"\boxed{{{trace.extracted_answer}}}", str(value)).correct is True, response
        for other in (-value, value * 10, value + 1):
            assert graded(response, str(other)).correct is False, (response, other)


def test_any_text_gets_a_verdict_and_no_two_answers_are_both_right():
    rng = random.Random(1)
    pieces = re.split(
        " ",
        r"\boxed{ } { ( ) $ - 7 3 . , / = or not A B ** #### Answer: <answer> </answer> [[ ]] "
        r"答案是 万 一 十 \frac \text{ % km <think> </think> Question: ≈ : ! two half 0 e \ ² ٣",
    )
    for _ in range(400):
        text = "".join(rng.choice(pieces) + rng.choice(["", " ", "\n"]) for _ in range(9))
        assert not (graded(text, "A", PETS).correct and graded(text, "B", PETS).correct), text
        for gold in ("Oslo", ") ]", None):
            assert graded(text, gold).correct is not True or gold == ") ]", text
    for _ in range(100):
        text = "".join(rng.choice(pieces) + rng.choice(["", " ", "\n"]) for _ in range(9))
        assert not (graded(text, "7").correct and graded(text, "3").correct), text


@pytest.mark.parametrize(
    "piece",
    ["9", "1 + ", "\\boxed{", "<answer>", "answer is ", "#### 1\n", "Q: 1\n", "(", " ", "<think>"],
)
def test_a_response_that_repeats_itself_is_graded_quickly(piece):
    start = time.process_time()
    for gold in ("B", "Oslo", "1 km"):
        assert graded(piece * 5_000 + "?", gold, PETS).correct in (R, W, U)
    assert time.process_time() - start < 5


def test_a_number_of_the_question_may_be_the_subject_of_the_answer():
    rows = [
        ("**Answer:** 5 pens cost **$9 more** than 6 clips.", "9", R),
        ("**Answer:** 5 pens cost **$8 more** than 6 clips.", "9", W),
        ("**Answer:** 5 pens cost **$3 more** than 6 clips.", "3", R),
        ("Answer: 5 pens would be $9 dearer.", "9", R),
        ("Answer: 5 pens would be $9 dearer.", "5", U),
        ("Answer: 5 pens outprice 6 clips by $9.", "9", U),
        ("Answer: 5 dollars is the gap to 6 clips.", "5", R),
        ("The answer is 5 dollars more than 6 clips.", "9", W),
    ]
    check(rows, "A pen is $3 and a clip $1. How much more are 5 pens than 6 clips?")
