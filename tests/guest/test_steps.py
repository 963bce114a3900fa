"""Jobs within jobs, where berthd has locked the outer job in a cgroup."""

from guest.kernel import await_toucher, grants, serve, start


def test_a_step_stays_in_its_jobs_cgroup_with_a_part_of_its_grant(guest):
    serve(guest, "{berthd: {caps: {cpus: 4}}}")
    step = "berth run --name step --cores 1 --mem 64M --device vf=1 --"
    (task,) = start(guest, "run --name job --cores 2 --mem 256M --device vf=2", user="user1", inside=step)
    job = grants(guest)["job"]
    (listed,) = job["steps"]
    assert (len(task.cpus), task.cgroup) == (2, job["cgroup"] + "/task-0")
    assert listed["devices"][0] in job["devices"]
    guest.sh("berth audit")


def test_a_step_numbers_its_gpu_among_those_that_the_filter_shows(guest):
    serve(guest)
    show = "berth run --json --device gpu:gpu1=1 --cores 1 -- true"
    step = guest.json(f"berth run --cores 1 --device gpu=2 -- {show}", "user1")
    assert (step["device_filter"], len(step["visible_devices"])) == (True, 2)


def test_a_successor_leaves_its_submitters_cgroup(guest):
    serve(guest)
    submit = "berth submit --local --name next --cpu-list 2-13 -- toucher 100 0 /tmp/job-next"
    guest.sh(f"cd; berth run --name job --cpu-list 2 --mem 64M --time 1h -- {submit}", "user1")
    assert len(await_toucher(guest, "next").cpus) == 12
    assert [(job["name"], job["outcome"]) for job in guest.json("berth history --json")] == [("job", "completed")]


def test_a_job_past_its_cgroups_limit_is_told_why_and_ends_whole(guest):
    serve(guest)
    script = "exec toucher $((BERTH_RANK * 200)) 0 /tmp/job-$BERTH_RANK"
    done = guest.run(f"berth run --name job --tasks 2 --mem 64M -- sh -c '{script}'", "user1")
    assert (done.status, done.err) == (137, "berth: job is out of memory: it reached its limit of 128Mi\n")
    assert guest.json("berth history --json")[-1]["outcome"] == "out-of-memory"
