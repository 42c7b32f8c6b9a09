"""The exercises of the generated course.

In a program, `$role` is a variable that each student names in their own way, and `«a|b|@fault:c»`
is written as `a` or `b`, or as `c` by a student who has that fault. All of an exercise's programs
behave alike when they have the same faults.
"""

from typing import NamedTuple


class Exercise(NamedTuple):
    """A question, with `faults` as (option id, rubric item, option name, share of students)."""

    question_id: str
    exam: str
    split: str
    prompt: str
    faults: tuple[tuple[str, str, str, float], ...]
    programs: tuple[str, ...]


NAMES = {
    "answer": ("answer", "result", "res", "output", "ans", "finalValue"),
    "age": ("age", "years", "a", "userAge", "visitor_age"),
    "best": ("best", "biggest", "m", "maxSoFar", "highest", "top"),
    "count": ("count", "counter", "c", "found", "howMany", "tally"),
    "degrees": ("celsius", "temp", "t", "degrees", "tempC", "deg_c"),
    "i": ("i", "j", "k", "index", "idx", "pos"),
    "item": ("x", "value", "item", "v", "current", "elem"),
    "items": ("numbers", "nums", "values", "lst", "data", "myList"),
    "limit": ("limit", "threshold", "bound", "cutoff"),
    "n": ("n", "num", "number", "N"),
    "raw": ("raw", "line", "entry", "userInput", "reply"),
    "text": ("text", "s", "word", "string", "sentence"),
    "total": ("total", "acc", "running", "subtotal", "mySum", "tot"),
}
COMMENTS = (
    "my solution",
    "not sure about this part",
    "same idea as in the lecture",
    "works on the example",
    "check this again if there is time",
    "main step",
    "second attempt",
)

_CONVERSION = ("no-conversion", "Input", "Does not convert the input to a number")
_PRINTS = ("prints", "Result", "Prints the result instead of returning it")
_FLOOR = ("floor-division", "Arithmetic", "Uses integer division and loses the fraction")
_OVERWRITES = ("overwrites", "Loop", "Overwrites the total instead of adding to it")
_EARLY = ("early-return", "Loop", "Returns inside the loop, after the first step")
_FROM_ONE = ("starts-at-one", "Set-up", "Starts the running value at 1 instead of 0")

_ASK = "input(«|'Number: '|'Enter a value: '|'> '»)"
_FLOAT = f"«float(|@no-conversion:»{_ASK}«)|@no-conversion:»"
_INT = f"«int(|@no-conversion:»{_ASK}«)|@no-conversion:»"
_DIVIDE = "«/|@floor-division://»"
_OFFSET = "«+|@wrong-offset:-» 32"
_ZERO = "«0|@starts-at-one:1»"
_ADD = "«+=|= $total +|@overwrites:=»"
_STEP = "$count «+=|= $count +» 1"
_RETURN_COUNT = "«|@early-return:    »return $count"
_VOWELS = (
    "«'aeiou'|['a', 'e', 'i', 'o', 'u']|@missing-vowel:'aeio'|@missing-vowel:['a', 'e', 'i', 'o']»"
)
_LOWER = "«.lower()|@ignores-capitals:»"
_CHILD = "$age «< 12|<= 11|@child-boundary:<= 12|@child-boundary:< 13»"
_SENIOR = "$age «>= 65|> 64|@senior-boundary:> 65»"
_EMPTY = "«len($items) == 0|not $items|@empty-list:$items is None|@empty-list:len($items) < 0»"
_EVEN = "% 2 «== 0|!= 1|@odd-numbers:== 1|@odd-numbers:!= 0»"


def _give(name: str) -> str:
    return f"«return ${name}|@prints:print(${name})»"


EXERCISES = (
    Exercise(
        "temperature",
        "quiz-1",
        "train",
        "Read a temperature in degrees Celsius and print it in degrees Fahrenheit, which is nine "
        "fifths of it plus 32.",
        (
            (*_CONVERSION, 0.3),
            (*_FLOOR, 0.25),
            ("wrong-offset", "Arithmetic", "Subtracts 32 instead of adding it", 0.2),
        ),
        (
            f"$degrees = {_FLOAT}\n$answer = $degrees * 9 {_DIVIDE} 5 {_OFFSET}\nprint($answer)",
            f"""$raw = {_ASK}
$degrees = «float($raw)|@no-conversion:$raw»
$answer = «9 * $degrees|($degrees * 9)» {_DIVIDE} 5
print($answer {_OFFSET})""",
            f"""def convert($n):
    return $n * 9 {_DIVIDE} 5 {_OFFSET}

$degrees = {_FLOAT}
print(convert($degrees))""",
        ),
    ),
    Exercise(
        "ticket-price",
        "quiz-1",
        "train",
        "Read a visitor's age and print the price of their ticket: 5 for children under 12, 7 for "
        "those aged 65 or more, and 10 for everyone else.",
        (
            (*_CONVERSION, 0.22),
            ("child-boundary", "Conditions", "Charges a 12-year-old as a child", 0.35),
            ("senior-boundary", "Conditions", "Charges a 65-year-old the full price", 0.28),
        ),
        (
            f"""$age = {_INT}
if {_CHILD}:
    print(5)
elif {_SENIOR}:
    print(7)
else:
    print(10)""",
            f"""$raw = {_ASK}
$age = «int($raw)|@no-conversion:$raw»
$answer = 10
if {_SENIOR}:
    $answer = 7
«if|elif» {_CHILD}:
    $answer = 5
print($answer)""",
            f"""def price($age):
    if {_CHILD}:
        return 5
    return 7 if {_SENIOR} else 10

print(price({_INT}))""",
        ),
    ),
    Exercise(
        "sum-to",
        "quiz-2",
        "train",
        "Write a function sum_to(n) that returns 1 + 2 + ... + n, using a loop.",
        (
            ("stops-short", "Loop", "Stops one short and leaves out n", 0.4),
            (*_FROM_ONE, 0.2),
            (*_OVERWRITES, 0.1),
            (*_PRINTS, 0.25),
        ),
        (
            f"""def sum_to($n):
    $total = {_ZERO}
    for $i in range(«1, |0, |»$n« + 1|+1|@stops-short:»):
        $total {_ADD} $i
    {_give("total")}""",
            f"""def sum_to($n):
    $total = {_ZERO}
    $i = «0|1»
    while $i «<=|@stops-short:<» $n:
        $total {_ADD} $i
        $i «+=|= $i +» 1
    {_give("total")}""",
        ),
    ),
    Exercise(
        "count-vowels",
        "quiz-2",
        "held-out-question",
        "Write a function count_vowels(text) that returns how many of the letters a, e, i, o and u "
        "the text has, capitals included.",
        (
            ("ignores-capitals", "Conditions", "Does not count capital vowels", 0.45),
            ("missing-vowel", "Conditions", "Leaves out one of the vowels", 0.2),
            (*_EARLY, 0.25),
        ),
        (
            f"""def count_vowels($text):
    $count = 0
    for $item in $text{_LOWER}:
        if $item in {_VOWELS}:
            {_STEP}
    {_RETURN_COUNT}""",
            f"""def count_vowels($text):
    vowels = {_VOWELS}
    $count = 0
    for $i in range(«|0, »len($text)):
        if $text[$i]{_LOWER} in vowels:
            {_STEP}
    {_RETURN_COUNT}""",
        ),
    ),
    Exercise(
        "largest",
        "midterm",
        "train",
        "Write a function largest(numbers) that returns the largest number of a list that is not "
        "empty, without calling max. The numbers may be negative.",
        (
            ("starts-at-zero", "Set-up", "Starts from 0, which fails on negative numbers", 0.4),
            ("reversed", "Conditions", "Keeps the smaller number instead of the larger", 0.2),
            ("skips-last", "Loop", "Never looks at the last number", 0.22),
            (*_PRINTS, 0.18),
        ),
        (
            f"""def largest($items):
    $best = «$items[0]|@starts-at-zero:0»
    for $item in $items«|@skips-last:[:-1]»:
        if «$item > $best|$best < $item|$item >= $best|@reversed:$item < $best»:
            $best = $item
    {_give("best")}""",
            f"""def largest($items):
    $best = «$items[0]|@starts-at-zero:0»
    for $i in range(«|0, »len($items)«|@skips-last: - 1»):
        if $items[$i] «>|>=|@reversed:<|@reversed:<=» $best:
            $best = $items[$i]
    {_give("best")}""",
        ),
    ),
    Exercise(
        "average",
        "midterm",
        "validation",
        "Write a function average(numbers) that returns the mean of a list, or 0 if it is empty.",
        (
            ("empty-list", "Conditions", "Fails on the empty list", 0.35),
            (*_FLOOR, 0.25),
            (*_PRINTS, 0.2),
        ),
        (
            f"""def average($items):
    if {_EMPTY}:
        return 0
    $answer = sum($items) {_DIVIDE} len($items)
    {_give("answer")}""",
            f"""def average($items):
    if {_EMPTY}:
        return 0
    else:
        $total = 0
        for $item in $items:
            $total «+=|= $total +» $item
        $answer = $total {_DIVIDE} len($items)
        {_give("answer")}""",
        ),
    ),
    Exercise(
        "count-above",
        "final",
        "held-out-exam",
        "Write a function count_above(numbers, limit) that returns how many of the numbers are "
        "greater than the limit.",
        (
            ("counts-equal", "Conditions", "Also counts numbers equal to the limit", 0.35),
            (*_FROM_ONE, 0.2),
            (*_EARLY, 0.28),
        ),
        (
            f"""def count_above($items, $limit):
    $count = {_ZERO}
    for $item in $items:
        if «$item > $limit|$limit < $item|@counts-equal:$item >= $limit»:
            {_STEP}
    {_RETURN_COUNT}""",
            f"""def count_above($items, $limit):
    $count = {_ZERO}
    $i = 0
    while $i < len($items):
        if $items[$i] «>|@counts-equal:>=» $limit:
            {_STEP}
        $i «+=|= $i +» 1
    {_RETURN_COUNT}""",
        ),
    ),
    Exercise(
        "sum-even",
        "final",
        "held-out-exam",
        "Read a whole number n and print the sum of the even numbers from 1 to n, n included.",
        (
            (*_CONVERSION, 0.25),
            ("stops-short", "Loop", "Stops one short and leaves out n", 0.38),
            ("odd-numbers", "Conditions", "Adds the odd numbers instead of the even ones", 0.2),
            (*_OVERWRITES, 0.22),
        ),
        (
            f"""$n = {_INT}
$total = 0
for $i in range(«1, |»$n« + 1|@stops-short:»):
    if $i {_EVEN}:
        $total {_ADD} $i
print($total)""",
            f"""$n = {_INT}
$total, $i = 0, «2|0|@odd-numbers:1»
while $i «<=|@stops-short:<» $n:
    $total {_ADD} $i
    $i «+=|= $i +» 2
print($total)""",
        ),
    ),
)
