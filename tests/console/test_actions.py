"""Actions and their logs in the console. Most tests share one server, and each has ids of its own."""

import re

import pytest
from playwright.sync_api import expect

from console.browsing import blocked_gang, button, card, link, sign_in, tab_to
from service.rig import held, reaches, sh
from service.test_admissions import Worker, id_of, submission


def fact(page, name):
    return page.locator("dl > div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def test_an_action_shows_the_state_of_each_prerequisite(busy_site, page):
    client = busy_site.client()
    client.wait(client.submit("zeroth", command=["true"]))
    client.submit("first", command=["false"], hold=True)
    client.submit("second", command=["true"], after=["zeroth", "first"])
    sign_in(page, busy_site, at="#/action?name=second")
    expect(card(page, "Why it waits")).to_contain_text("first to succeed")
    expect(card(page, "Comes after")).to_contain_text("1 of 2 succeeded")
    expect(card(page, "Comes after").locator("li")).to_have_text(["first pending", "zeroth succeeded"])
    client.release("first")
    expect(page.get_by_text("It was cancelled because first did not succeed.")).to_be_visible()
    expect(card(page, "Comes after")).to_contain_text("first failed")


def test_a_long_log_shows_its_true_end_at_once_and_without_escape_codes(busy_site, page):
    codes = (
        r"\033[?25l\033[31m10%%\r100%%\r\n\033[1mhi\033(B\033[m\017\033]0;title\007\n"
        r"\033]8;;http://x\033\\link\033]8;;\033\\ \033[38:5:196mred\nab\bc\n\033[3"
    )
    client = busy_site.client()
    client.wait(client.submit("long", command=sh(f"seq 1200000; printf '{codes}'")))
    sign_in(page, busy_site, at="#/action?name=long")
    # What is shown first must be the end already.
    assert page.get_by_label("Output").text_content().endswith("1200000\n100%\nhi\nlink red\nac\n")
    expect(card(page, "Log")).to_contain_text("This is its end")
    page.goto(f"{busy_site.urls[0]}/#/action?name=..")
    expect(page.get_by_role("alert")).to_contain_text("Use the vecsched command")


def test_a_log_of_many_small_writes_comes_in_one_page_and_a_failed_read_is_shown(busy_site, page):
    client = busy_site.client()
    client.wait(client.submit("drip", command=sh("for i in $(seq 50); do echo $i; sleep .03; done")))
    log = busy_site.http().get("/v1/actions/drip/log").json()
    assert (log["ended"], log["next"]) == (True, log["size"])
    page.route("**/log?*", lambda route: route.fulfill(status=400, json={"message": "no luck"}))
    sign_in(page, busy_site, at="#/action?name=drip")
    expect(card(page, "Log")).to_contain_text("could not be read")
    page.unroute("**/log?*")
    assert page.get_by_label("Output").text_content().split() == [str(n) for n in range(1, 51)]
    expect(card(page, "Log")).not_to_contain_text("could not be read")


def test_the_log_stays_on_a_failed_attempt_and_offers_the_next(busy_site, page, tmp_path):
    script = '[ -e "$1" ] && exec echo again; echo start; until [ -e "$1" ]; do sleep .02; done'
    script += "; echo ERROR; exit 1"
    busy_site.client().submit("flaky", command=sh(script, tmp_path / "gate"), retry=1)
    sign_in(page, busy_site, at="#/action?name=flaky")
    expect(page.get_by_label("Output")).to_have_text("start")
    (tmp_path / "gate").touch()
    expect(link(page, "Show attempt 2")).to_be_visible()
    expect(page.get_by_label("Output")).to_have_text("start ERROR")
    link(page, "Show attempt 2").click()
    expect(page.get_by_label("Output")).to_have_text("again")
    assert page.url.endswith("attempt=2")


def test_a_wait_counts_from_the_end_of_the_last_attempt(busy_site, page):
    client = busy_site.client()
    client.submit("retried", command=["false"], retry={"count": 1, "backoff": "5m"})
    action = reaches(client, "retried", "pending", attempt=2)
    assert action["waiting_since"] == action["attempts"][0]["ended_at"]

    def submitted_long_ago(route):
        answer = route.fetch().json()
        answer["submitted_at"] = answer["wait"]["since"] = action["submitted_at"] - 7200
        route.fulfill(json=answer)

    page.route("**/actions/retried", submitted_long_ago)
    sign_in(page, busy_site, at="#/action?name=retried")
    expect(fact(page, "Waiting for")).to_have_text(re.compile(r"^\d+s$"))
    page.unroute_all(behavior="ignoreErrors")


def test_each_limit_is_explained_in_a_sentence(busy_site, page):
    client = busy_site.client()
    client.create_queue({"name": "shut", "action_concurrency": 0})
    sentences = {
        "max_runtime": "Stopped at its time limit of 1s.",
        "max_queued_time": "It did not start within its waiting limit of 1s.",
        "deadline": "It did not finish within its deadline of 1s from its submit.",
    }
    for limit in sentences:
        queue = "default" if limit == "max_runtime" else "shut"
        client.submit(f"limit-{limit}", command=["sleep", "60"], queue=queue, **{limit: "1s"})
    sign_in(page, busy_site, at="#/actions?search=limit-")
    for limit, sentence in sentences.items():
        expect(page.get_by_role("row").filter(has_text=limit)).to_contain_text(sentence)
    link(page, "limit-max_runtime").click()
    expect(page.locator(".notice")).to_have_text(sentences["max_runtime"])
    expect(card(page, "Attempts")).to_contain_text(sentences["max_runtime"])


@pytest.mark.parametrize("fault", ["dropped", "proxy"])
def test_a_cancel_that_failed_stays_on_the_page(busy_site, page, fault):
    client = busy_site.client()
    client.submit(fault, command=held("never"))
    page.route("**/cancel", lambda route: route.abort() if fault == "dropped" else route.fulfill(status=502))
    sign_in(page, busy_site, at=f"#/action?name={fault}")
    button(page, "Cancel action").click()
    button(page, "Cancel it").click()
    client.update(fault, priority=7)
    expect(fact(page, "Priority")).to_have_text("7")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("Not cancelled")
    client.cancel(fault)
    expect(page.locator("main").get_by_role("alert")).to_have_count(0)


def test_an_action_is_changed_in_every_way_by_keyboard(busy_site, page):
    client = busy_site.client()
    client.create_queue({"name": "elsewhere"})
    client.submit("mine", command=["true"], not_before="1h")

    def press(name, text=None):
        expect(button(page, name)).to_be_enabled()
        tab_to(page, button(page, name))
        page.keyboard.press("Enter")
        if text is not None:
            expect(page.get_by_role("dialog").locator("input")).to_be_focused()
            page.keyboard.type(f"{text}\n")

    sign_in(page, busy_site, at="#/action?name=mine")
    press("Change priority", "-3")
    expect(fact(page, "Priority")).to_have_text("-3")
    press("Move", "elsewher")
    expect(page.get_by_role("alert")).to_contain_text("Not moved")
    press("Move", "elsewhere")
    expect(fact(page, "Queue")).to_have_text("elsewhere")
    press("Hold")
    expect(fact(page, "Held")).to_have_text("yes")
    press("Release")
    expect(fact(page, "Held")).to_have_count(0)
    for name in ("Cancel action", "Cancel it", "Rerun", "Rerun it"):
        press(name)
    link(page, "mine.rerun1").click()
    expect(page.get_by_role("status")).to_have_text("succeeded")
    assert [client.status("mine.rerun1")[key] for key in ("queue", "priority")] == ["elsewhere", -3]


def test_an_action_shows_its_owner_cost_and_environment_and_only_its_owner_gets_controls(busy_site, page):
    client = busy_site.client()
    token = client.create_token("ana", "submit", own_only=True)
    ana = busy_site.client(token)
    ana.wait(ana.submit("priced", {"gpu": 1}, command=["sleep", "0.1"]))
    client.create_environment("warm", {"cpu": 1})
    client.wait(client.submit("in-warm", environment="warm", command=["true"]))
    sign_in(page, busy_site, token, "#/action?name=priced")
    expect(fact(page, "Owner")).to_have_text("ana")
    expect(fact(page, "Cost")).to_have_text(f"{client.status('priced')['cost']:,.2f}")
    expect(button(page, "Rerun")).to_be_visible()
    page.goto(f"{busy_site.urls[0]}/#/action?name=in-warm")
    expect(fact(page, "Environment")).to_have_text("warm")
    assert page.locator("main button").count() == 0


def test_an_action_that_was_admitted_in_place_says_so(busy_site, page):
    worker = Worker(busy_site, "kube", is_cluster=True)
    busy_site.client().create_queue({"name": "open", "admit_from": ["ml"], "action_concurrency": 0})
    (answer,) = worker.send(submit=[submission("train")]).values()
    assert answer["state"] == "pending", answer
    sign_in(page, busy_site, at=f"#/action?name={id_of('train')}")
    expect(card(page, "About")).to_contain_text("admitted in place")
    expect(page.locator("main button")).to_have_text(["Hold", "Cancel action"])


def test_actions_page_and_every_page_fits_a_phone_in_order(site, page):
    client = blocked_gang(site)
    client.submit_many(
        {"id": f"{'x' * 200}-{n:03}", "queue": "research", "command": ["true"]} for n in range(60)
    )
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, site, at="#/actions")
    expect(page.locator("tbody tr")).to_have_count(50)
    button(page, "Next").click()
    expect(page.locator("tbody tr")).to_have_count(13)
    link(page, "gang").click()
    page.go_back()
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(13)
    for at in ("fleet", "queues", "queue?name=research", "actions", "action?name=busy", "tenants"):
        page.goto(f"{site.urls[0]}/#/{at}")
        expect(page.locator("h1")).to_contain_text(at.partition("?")[0], ignore_case=True)
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), at
        assert page.locator("main > :first-child h1").count() == 1, at
