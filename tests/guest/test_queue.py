"""Queued jobs through a loss of power, and between users who share berthd."""

from guest.kernel import in_session, serve

SWEEP = "berth submit --local --name sweep --array 1-3%1 --cores 1"


def test_users_of_one_ledger_run_their_own_jobs_and_cannot_read_each_others(guest):
    serve(guest)
    for user in "user1", "user2":
        guest.sh(f"cd; SECRET=of-{user} {SWEEP} -- sh -c 'until [ -e /tmp/job-go ]; do sleep 1; done; id -un'", user)
    assert guest.run("grep -rl of-user1 /home/user1/.local/state/berth", "user2").out == ""
    assert guest.run("grep -rl of-user1 /var/lib/berth").status == 1
    guest.sh("grep -rl of-user1 /home/user1/.local/state/berth; touch /tmp/job-go")
    for user in "user1", "user2":
        assert guest.sh("cd; berth wait sweep; berth logs sweep; rm berth-sweep_*", user).split() == [user] * 3


def test_the_queue_goes_on_after_a_loss_of_power(guest):
    """By the next command for one user, and by the unit for the other."""
    script = "sh -c 'echo $BERTH_ARRAY_INDEX >>ran; sync ran .; [ ! -e /run/before ] || exec sleep inf'"
    guest.sh("install -m 644 /host/berth-queue.service /etc/systemd/user/; loginctl enable-linger user2")
    guest.sh(in_session("user2", "systemctl --user enable berth-queue.service"))
    guest.sh("touch /run/before; sync")
    guest.sh(f"cd; {SWEEP} -- {script}", "user1")
    guest.sh(f"cd; {SWEEP} --retries 1 -- {script}", "user2")
    guest.until("[ $(pgrep -cxf 'sleep inf') = 2 ]")
    guest.lose_power()
    # The guest boots without logind, which starts the managers of lingering users.
    guest.sh("systemctl start systemd-logind")
    guest.until("grep -q 3 /home/user2/ran")
    guest.sh("berth wait sweep", "user2")
    guest.sh(in_session("user2", "systemctl --user disable berth-queue.service") + "; loginctl disable-linger user2")
    assert guest.sh("cat /home/user1/ran") == "1\n"
    assert guest.run("berth wait sweep", "user1").err == "berth: sweep[1]: lost\n"
    ran = [guest.sh("cd; cat ran; rm ran berth-sweep_*", user).split() for user in ("user1", "user2")]
    assert ran == [["1", "2", "3"], ["1", "1", "2", "3"]]
