"""Reading a crontab, and running it on several hosts."""

import os
import pwd
import time
from contextlib import suppress

import psutil
import pytest
import tzlocal

from tests.support.operations import kinds, run_now
from tests.support.waiting import wait_until
from tickonce import ConfigurationError, InvalidValue, cron, every
from tickonce.contrib.crontab import read_crontab
from tickonce.contrib.crontab.accounts import is_system_path

SAMPLE = """\
# Nightly work.
SHELL=/bin/sh
GREETING = "  hello  "

# tickonce: name=backup timeout=2h retries=2 backoff=1m,600 missed=latest tags=db,slow
30 2 * * mon-fri /usr/local/bin/backup --all
CRON_TZ=Asia/Tokyo
@daily PGPASSWORD='a b' /usr/bin/psql -c vacuum # not a comment
"""

TICKONCE = ("-c", "from tickonce.cli import main; main()")


@pytest.fixture(autouse=True)
def host_in(monkeypatch):
    def host_in(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()
        monkeypatch.setattr(tzlocal.unix, "_cache_tz_name", None)

    host_in("Europe/Paris")
    yield host_in
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "crontab").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_crontab(tmp_path / "crontab", **options)

    return read


def names(crontab):
    return [entry.name for entry in crontab.entries]


def test_a_crontab_is_read_as_cron_reads_it(read):
    crontab = read(SAMPLE)
    backup, vacuum = crontab.entries
    assert (backup.line, backup.name, backup.command) == (6, "backup", "/usr/local/bin/backup --all")
    assert backup.timetable == cron("30 2 * * 1-5", tz="Europe/Paris")
    assert backup.env == {"SHELL": "/bin/sh", "GREETING": "  hello  "}
    assert backup.options == {
        "timeout": "2h", "retries": 2, "backoff": ("1m", 600), "missed": "latest", "tags": ("db", "slow"),
    }  # fmt: skip
    assert (vacuum.timetable, vacuum.options) == (cron("0 0 * * *", tz="Asia/Tokyo"), {"missed": "skip"})
    assert vacuum.command.endswith("vacuum # not a comment")
    assert vacuum.name == "cron:psql-080a62c4"  # a name that changed would orphan its history
    assert [notice for notice in crontab.notices if "is not a command on this host" not in notice] == []


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n"),
        "\ufeff" + SAMPLE,
        SAMPLE.rstrip(),
        SAMPLE.replace("\n", " \t\n\t "),
        SAMPLE.replace("30 2 * * mon-fri ", "30\t2\t*  *\tmon-fri\t").replace("@daily ", "@daily\t"),
    ],
    ids=["crlf", "bom", "no-last-newline", "padding", "tabs"],
)
def test_how_the_file_was_saved_changes_nothing(read, saved):
    assert read(saved) == read(SAMPLE)


@pytest.mark.parametrize(
    ("written", "command", "stdin"),
    [
        (r"date +\%F", "date +%F", None),
        ("mail joe%Joe,%%Hello%", "mail joe", "Joe,\n\nHello\n"),
        (r"cat%100\% sure", "cat", "100% sure\n"),
        (r"grep '\d' \\%in", r"grep '\d' \\", "in\n"),
    ],
)
def test_percent_starts_the_input(read, written, command, stdin):
    [entry] = read(f"* * * * * {written}").entries
    assert (entry.command, entry.stdin) == (command, stdin)


def test_unnamed_lines_keep_their_names_when_reordered_or_read_elsewhere(read, host_in):
    blocks = ["DB=a\n@daily dump\n", "DB=b\n@daily dump\n", "@hourly dump\n", "@hourly dump --all\n"]
    forward = names(read("".join(blocks)))
    host_in("UTC")
    assert names(read("".join(reversed(blocks)))) == forward[::-1]
    assert len(set(forward)) == 4
    assert len(set(names(read("@daily dump\n" * 3)))) == 3


def test_an_edited_line_can_keep_the_name_that_it_had(read):
    [old] = names(read("@daily dump"))
    assert names(read(f"# tickonce: name={old}\n@hourly dump --all")) == [old]


def test_prose_between_a_comment_and_its_line_does_not_part_them(read):
    text = "# tickonce: name=backup\n# 2 copies go to the other site\n# @ops owns it\n\n# tickonce: retries=1\n@daily a"
    [entry] = read(text).entries
    assert (entry.name, entry.options["retries"]) == ("backup", 1)


def test_an_empty_cron_tz_goes_back_to_the_host(read):
    crontab = read("CRON_TZ=UTC\n@daily a\nCRON_TZ=\n@daily b\n")
    assert [entry.timetable.tz for entry in crontab.entries] == ["UTC", "Europe/Paris"]


def test_a_host_zone_with_no_name_is_not_guessed(read, host_in):
    host_in("XYZ-3:17")
    with pytest.raises(InvalidValue, match=r"line 1: .*CRON_TZ"):
        read("@daily a")
    assert read("CRON_TZ=UTC\n@daily a").host_zone is None


@pytest.mark.parametrize(
    ("line", "notice"),
    [
        ("@reboot warm-up", "@reboot is not run"),
        ("MAILTO=ops@example.com", "no mail is sent"),
        ("TZ=Asia/Tokyo", "Set CRON_TZ"),
        ("@daily echo \u201chi\u201d", "typeset character (left double quotation mark)"),
        ("PATH=$PATH:/opt/bin", "not expanded"),
        ("@daily tar cf $(date +%F).tar .", r"write \%"),
        ("@daily sleep $((RANDOM % 60)); backup", "% ends the command"),
        ("@daily df | grep 100%", "% ends the command"),
        ("10~40 3 * * * true", "read as '10 3 * * *' with spread=31m"),
        ("# tickonce: name=off\n# 0 3 * * * disabled", "No active line"),
    ],
)
def test_surprises_get_a_notice(read, line, notice):
    crontab = read(f'MAILTO=""\n{line}\n@hourly /bin/sync\n')
    [given] = crontab.notices
    assert given.startswith("line 2: ")
    assert notice in given
    assert names(crontab)[-1].startswith("cron:sync-")


@pytest.mark.parametrize(
    ("line", "cause"),
    [("30\u00a02 * * * true", "no-break space"), ("export A=1", "without export"), ("[Timer]", "a systemd unit")],
)
def test_a_pasted_line_is_refused_with_its_cause(read, line, cause):
    with pytest.raises(InvalidValue, match=f"line 1: .*{cause}"):
        read(f"{line}\n")


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("deployer not-installed --all", "deployer"),
        ("PASSWORD='hunter 2' not-installed", "not-installed"),
        ("/opt/nowhere/run.sh > /dev/null", "/opt/nowhere/run.sh"),
        ("./not-here.sh", "./not-here.sh"),
        ("/etc/passwd", "/etc/passwd"),
        *(
            (each, None)
            for each in ("true", "cd /tmp && x", "(cd /tmp)", ". /etc/profile", "$BIN/x", "~/sh", "./sh -c :")
        ),
        *((each, None) for each in ("PATH=/opt/bin x", "PASSWORD=$(cat secret) x", "[ -x y ] && y", "{ x; }")),
    ],
)
def test_a_line_whose_first_word_is_no_command_gets_a_notice(read, command, word):
    notices = read(f"HOME=/bin\n@daily {command}\n").notices
    assert [notice.partition(" on this host")[0] for notice in notices] == [
        f"line 2: {word!r} is not a command"
    ] * bool(word)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("61 * * * * a", "minute"),
        ("* * * * backup now", "day-of-week"),
        ("0 0 30 2 * a", "30"),
        ("* * * * *", "five fields"),
        ("* * * * * %input", "no command"),
        ("*/5 * * * * * a", "no seconds"),
        ("0 */5 * * * monday-friday a", "no seconds"),
        ("0 9 ? * 2-6 a", "Write day names"),
        ("H H * * * a", 'Write "0 0 * * *"'),
        ("@every soon a", "not a duration"),
        ("*/5 * * * * www-data /usr/bin/php job.php", "'www-data' looks like a user"),
        ("@daily root backup", "Pass --system"),
        ("@daily daemon\tsh job.sh", "'daemon' looks like a user"),
        ("@daily no-such-deployer cd /srv && make", "'no-such-deployer' looks like a user"),
        ("@daily no-such-deployer /usr/local/bin/job", "looks like a user"),
        ("@fortnightly a", "no such macro"),
        ("export PASSWORD=hunter2 A=1 B=2 C=3 D=4", "NAME=value"),
        ("CRON_TZ=Europe/Pariss", "Europe/Paris"),
        ("SHELL=", "SHELL is empty"),
        ("# tickonce: timeot=1h", "Did you mean 'timeout'"),
        ("# tickonce: timeout=soon", "not a duration"),
        ("# tickonce: backup", "option=value"),
        ("# tickonce: name='open", "quote"),
        ("# tickonce: overlap=maybe", "'true', 'false'"),
        ("# tickonce: name=first", "already used on line 1"),
        ("# tickonce: name=tickonce:cleanup", "reserved"),
        ("@daily a\0", "NUL"),
        ("@daily caf\udce9", "UTF-8"),
    ],
)
def test_a_bad_line_is_refused_with_its_number(read, line, cause):
    with pytest.raises(InvalidValue, match="crontab, line 3: ") as caught:
        read(f"# tickonce: name=first\n@daily a\n{line}\n@daily b\n".encode(errors="surrogateescape"))
    assert cause in str(caught.value).partition("line 3: ")[2]
    assert "hunter2" not in str(caught.value)


def test_bad_files_are_refused(read, tmp_path):
    with pytest.raises(InvalidValue, match=r"line 1: .*\n.*line 3: "):
        read("bad\n@daily a\nworse")
    with pytest.raises(InvalidValue, match="over 1,000,000 bytes"):
        read("#" * 1_000_001)
    with pytest.raises(InvalidValue, match="No such file"):
        read_crontab(tmp_path / "missing")


def test_a_line_runs_in_its_shell_and_home_with_its_variables_and_input(read, make, tmp_path):
    shell = tmp_path / "shell"
    shell.write_text('#!/bin/sh\necho own shell\nexec /bin/sh "$@"\n')
    shell.chmod(0o755)
    scheduler = make()
    text = (
        f"SHELL={shell}\nHOME={tmp_path}\nA='$B'\n# tickonce: name=show\n@yearly pwd -P; echo $A; cat%one%two\nA=late"
    )
    read(text).declare(scheduler)
    scheduler.start()
    assert run_now(scheduler, "show").output == f"own shell\n{os.path.realpath(tmp_path)}\n$B\none\ntwo\n"


def test_other_crons_spellings_are_read(read):
    text = "@every 5m a\nCRON_TZ=UTC 5 * * * * b\nTZ=Asia/Tokyo @daily c\nH/15 22-2 * * friday d\n~ * * * * e\n"
    assert [(entry.timetable, entry.command, entry.options.get("spread")) for entry in read(text).entries] == [
        (every("5m", tz="UTC"), "a", None),
        (cron("5 * * * *", "UTC"), "b", None),
        (cron("0 0 * * *", "Asia/Tokyo"), "c", None),
        (cron("*/15 0-2,22-23 * * 5", "Europe/Paris"), "d", "15m"),
        (cron("0 * * * *", "Europe/Paris"), "e", "1h"),
    ]


@pytest.mark.parametrize(
    "command",
    [
        *("sync", "sync && echo done", "backup --full", "mail joe", "not-installed /var/www/artisan schedule:run"),
        *("nice /usr/bin/find /tmp", "exec /bin/true", "if [ -x job ]; then job; fi", "A=1 /usr/bin/env"),
    ],
)
def test_a_command_is_not_mistaken_for_a_user(read, command):
    assert read(f"@daily {command}").entries[0].command == command


def test_a_system_crontab_has_a_user_before_each_command(read):
    crontab = read("17 * * * *\troot\tcd / && run-parts hourly\n@daily nobody job\n@daily root job\n", system=True)
    found = [(entry.user.name, entry.command) for entry in crontab.entries]
    assert found == [("root", "cd / && run-parts hourly"), ("nobody", "job"), ("root", "job")]
    assert names(crontab)[1:] == names(read("@daily root job\n@daily nobody job", system=True))[::-1]
    assert len(set(names(crontab))) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("@daily no-such-user job", "'no-such-user' is not a user of this host"),
        ("@daily /usr/bin/job --all", "pass --no-system"),
        ("@daily PASSWORD=hunter2 job", "The word after the time is not a user"),
        ("@daily root", "no command"),
        ("0 0 9 * * * root job", "no seconds"),
    ],
)
def test_a_bad_line_of_a_system_crontab_is_refused(read, line, cause):
    with pytest.raises(InvalidValue, match=f"line 1: .*{cause}"):
        read(line, system=True)


def test_files_under_etc_are_system_crontabs(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to("/etc/crontab")
    monkeypatch.chdir("/etc")
    assert all(map(is_system_path, ["/etc/crontab", "cron.d/php", tmp_path / "link"]))
    assert not any(map(is_system_path, ["/etc/crontabs/root", "/etcetera/crontab", "../srv/etc/crontab"]))


def test_a_line_for_the_workers_own_user_needs_no_privilege(read, make):
    me, scheduler = pwd.getpwuid(os.geteuid()), make()
    read(f"# tickonce: name=who\n@yearly {me.pw_name} echo $LOGNAME $HOME", system=True).declare(scheduler)
    scheduler.start()
    assert run_now(scheduler, "who").output == f"{me.pw_name} {me.pw_dir}\n"


def test_only_root_takes_lines_for_other_users(read, make, monkeypatch):
    crontab, scheduler = read("@daily nobody a\n@daily root b", system=True), make()
    monkeypatch.setattr(os, "geteuid", lambda: pwd.getpwnam("nobody").pw_uid)
    with pytest.raises(ConfigurationError, match="line 2: Only root can run a command as root"):
        crontab.declare(scheduler)
    assert not any(name.startswith("cron:") for name in scheduler.core.registry.jobs)


as_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can become another user.")


@as_root
def test_a_line_runs_as_its_user_without_the_workers_secrets(read, make, monkeypatch):
    monkeypatch.setenv("TICKONCE_URL", "postgresql://app:hunter2@db/app")
    nobody, scheduler = pwd.getpwnam("nobody"), make()
    command = "id -ru; id -u; id -G; pwd; echo $LOGNAME $A $TICKONCE_JOB $TICKONCE_URL; yes | head -1; cat%input"
    text = "A=1\nPYTHONHOME=/missing\n# tickonce: name=homeless\n@yearly nobody true\nHOME=/usr\n"
    read(f"{text}# tickonce: name=who\n@yearly nobody {command}", system=True).declare(scheduler)
    scheduler.start()
    ids = [str(nobody.pw_uid)] * 2 + [str(nobody.pw_gid)]
    assert run_now(scheduler, "who").output.splitlines() == [*ids, "/usr", "nobody 1 who", "y", "input"]
    assert run_now(scheduler, "homeless").status == "succeeded"


@as_root
def test_an_abort_ends_another_users_command_and_its_children(read, make):
    scheduler = make()
    read("# tickonce: name=slow\n@yearly nobody sleep 600 & sleep 600", system=True).declare(scheduler)
    scheduler.start()
    run_id = scheduler["slow"].trigger()

    def sleepers():
        children = psutil.Process().children(recursive=True)
        found = [child for child in children if child.as_dict(["name"])["name"] == "sleep"]
        return len(found) == 2 and found

    processes = wait_until(sleepers, "both commands")
    assert {process.username() for process in processes} == {"nobody"}
    scheduler.abort(run_id)
    wait_until(lambda: scheduler.history("slow", status="aborted"), "the abort")
    wait_until(lambda: all(map(has_ended, processes)), "both commands to end")


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_missed_ticks_are_caught_up_only_on_request(read, make, clock):
    scheduler = make()
    crontab = "# tickonce: name=plain grace=1ms\n@hourly true\n# tickonce: name=eager missed=latest\n@hourly true"
    read(crontab).declare(scheduler)
    with scheduler:
        pass
    clock.jump(7200 + (1800 - scheduler.now().minute * 60))
    scheduler.start()
    wait_until(lambda: scheduler.history("eager", status="succeeded") and scheduler.history("plain"), "both lines")
    assert {run.status for run in scheduler.history("plain")} == {"skipped"}


def test_hosts_may_differ_in_zone_if_their_crontabs_are_unrelated(read, make, host_in):
    for zone, command in (("UTC", "a"), ("Asia/Tokyo", "b")):
        host_in(zone)
        scheduler = make()
        read(f"@yearly {command}").declare(scheduler)
        scheduler.start()
    assert run_now(scheduler, "tickonce:crontab-zone:UTC").status == "succeeded"


def test_hosts_share_a_crontab_and_a_disagreement_about_the_zone_is_a_problem(make, spawn, sqlite_url, tmp_path):
    path, log = tmp_path / "crontab", tmp_path / "log"
    path.write_text(f"# tickonce: name=note\n@yearly echo $TICKONCE_RUN_ID >> {log}\n")
    client, check = make(sqlite_url), "tickonce:crontab-zone:UTC"
    *_, stray = [spawn(*TICKONCE, "run", "--crontab", path, TZ=zone) for zone in ("UTC", "Etc/UTC", "Asia/Tokyo")]
    wait_until(lambda: len(client.workers()) == 3 and len(client.jobs([check, "note"])) == 2, "three hosts")
    run = run_now(client, "note")
    assert log.read_text() == f"{run.id}\n"
    assert "has UTC and" in run_now(client, check).error
    assert (check, "failing") in kinds(client)
    stray.terminate()
    assert stray.wait(60) == 0
    run_now(client, check)
    assert kinds(client) == []


def test_a_comment_can_list_labels_and_jobs_to_wait_for(read):
    [entry] = read("# tickonce: requires=gpu,big wait_for=extract,load\n@daily true\n").entries
    assert (entry.options["requires"], entry.options["wait_for"]) == (("gpu", "big"), ("extract", "load"))
