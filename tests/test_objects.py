"""`jobject` and `vthreads search`."""

import pytest

from exhibits import JDKS, NEWEST, assert_refused
from harness import named

pytestmark = pytest.mark.parametrize("jdk", [*JDKS, *NEWEST])
HOLDERS = ["holder", "pinned-holder", "platform-holder"]


def order_of(exhibit, name="holder"):
    return exhibit.local(name, "order")["value"]["address"]


def objects(exhibit, address, options=""):
    return exhibit.run(f"jobject --json {address} {options}").ok().records("object")


def fields(record):
    return {field["name"]: field["value"] for field in record["fields"]}


def matches(exhibit, address):
    return exhibit.run(f"vthreads search --json {address}").ok().records("match")


def test_every_type_of_field_has_its_true_value(exhibits, jdk):
    exhibit = exhibits(jdk)
    [order] = objects(exhibit, order_of(exhibit))
    found = fields(order)
    expected = {
        "serial": -1234567890123,
        "paid": True,
        "flags": -2,
        "grade": ord("é"),
        "shelf": -300,
        "quantity": 42,
        "weight": 0.1,
        "price": 19.99,
        "nothing": None,
    }
    assert order["class"] == "Exhibits$Order"
    assert {name: found[name] for name in expected} == expected
    assert named(order["fields"], "serial")["declared_by"] == "Exhibits$Parcel"
    assert found["customer"]["text"] == "Ada"
    assert (found["note"]["truncated"], found["note"]["length"]) == (True, 5000)
    assert objects(exhibit, found["note"]["address"])[0]["text"] == "線" * 5000

    def elements(name, options=""):
        [array] = objects(exhibit, found[name]["address"], options)
        return [element["value"] for element in array["elements"]]

    assert elements("codes") == [1, -2, 3]
    assert elements("large") == [0] * 100
    assert elements("large", "--limit 200000")[-2:] == [0, 77]
    first, second, third = elements("mixed")
    assert (first["text"], second, third["address"]) == ("first", None, order["address"])


def test_a_cycle_opens_each_object_once(exhibits, jdk):
    exhibit = exhibits(jdk)
    address = order_of(exhibit)
    records = objects(exhibit, address, "--depth 4")
    assert len({record["address"] for record in records}) == len(records)
    assert sum(record["class"] == "Exhibits$Order" for record in records) == 2
    text = exhibit.run(f"jobject {address} --depth 4 --limit 2").ok().stdout
    assert f"\n    Exhibits$Order next = {address}  (opened elsewhere)\n" in text
    assert "\n  char grade = 'é'\n" in text
    assert "199,998 more elements" in text and "... (5,000 characters)" in text
    assert exhibit.run(f"jobject {address} --depth 0").stdout.count("\n") == 1


def test_a_class_shows_its_static_fields(exhibits, jdk):
    exhibit = exhibits(jdk)
    [order] = objects(exhibit, order_of(exhibit))
    [mirror] = objects(exhibit, fields(order)["kind"]["address"])
    made = named(mirror["fields"], "made")
    assert (mirror["mirrors"], made["static"], made["value"]) == ("Exhibits$Order", True, 2)


def test_what_is_no_object_is_refused_with_its_cause(exhibits, jdk):
    exhibit = exhibits(jdk)
    address = order_of(exhibit)
    for offset in (3, 8):
        result = exhibit.run(f"jobject {int(address, 16) + offset:#x}")
        assert_refused(result, 1, f"{offset} bytes into", "Exhibits$Order", address)
    on_stack = exhibit.local("platform-holder", "order")["location"]
    assert_refused(exhibit.run(f"jobject {on_stack}"), 1, on_stack)
    assert exhibit.run(f"jobject {address} --depth 101").status == 2


def test_search_names_the_thread_the_frame_and_the_slot(exhibits, jdk):
    exhibit = exhibits(jdk)
    for name in HOLDERS:
        slot = exhibit.local(name, "order")
        depth = [frame["method"] for frame in exhibit.stack(name)["frames"]].index("hold")
        for relation, address in [
            ("refers", slot["value"]["address"]),
            ("contains", slot["location"]),
            ("contains", hex(int(slot["location"], 16) + 3)),
        ]:
            [found] = matches(exhibit, address)
            assert (found["relation"], found["name"], found["depth"]) == (relation, name, depth)
            assert (found["frame"]["method"], found["slot"]) == ("hold", slot)


def test_search_finds_native_pointers_threads_and_the_rest_of_a_stack(exhibits, jdk):
    exhibit = exhibits(jdk)
    assert sorted(found["name"] for found in matches(exhibit, "0X7E5700001234")) == HOLDERS
    found = matches(exhibit, exhibit.stack("holder")["continuation"])
    assert [match["name"] for match in found if match["relation"] == "is"] == ["holder"]

    stack = named(exhibit.run("nmt-stacks --json").records("stack"), "platform-holder")
    [found] = matches(exhibit, hex(int(stack["high"], 16) - 100_000))
    assert (found["name"], found["frame"]) == ("platform-holder", None)


def test_search_says_what_an_address_is_that_no_stack_has(exhibits, jdk):
    exhibit = exhibits(jdk)
    order = order_of(exhibit)
    friend = fields(objects(exhibit, order)[0])["next"]["address"]
    for address, hint in [(friend, "through other objects"), (hex(int(order, 16) + 8), order)]:
        text = exhibit.run(f"vthreads search {address}").ok().stdout
        assert text.startswith("No stack contains") and hint in text
