import stanprog
from stanprog.study.plan import read_study


def test_subgroups_divide_the_eyes_that_subgroup_keeps(tmp_path):
    cohort = stanprog.simulate("rnfl", 60)
    cohort["dx"] = (cohort["patient"].factorize()[0] % 2).astype(str)
    cohort.to_csv(tmp_path / "eyes.csv", index=False)
    settings = 'data = "eyes.csv"\noutcome = "rnfl"\nsubgroup = "dx=1"\nsubgroups = "sex"'
    (tmp_path / "study.toml").write_text(f'[[analysis]]\ncommand = "rates"\n{settings}')
    for job, sex in zip(read_study(tmp_path / "study.toml", 1)[0].jobs, "FM", strict=True):
        wanted = cohort[(cohort["dx"] == "1") & (cohort["sex"] == sex)]
        assert set(job.visits().eyes["patient"]) == set(wanted["patient"])
