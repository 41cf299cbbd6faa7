"""What `--ads` makes of saved files."""

from condorbus.common.config.settings import Config
from condorbus.producers.sources.savedads import SavedAds

EPOCHS = """ClusterId = 7
ProcId = 0
EpochWriteDate = 1700000000
InputPluginResultList = { [ TransferUrl = "osdf:///a" ], [ TransferUrl = "osdf:///a" ] }
*** INPUT ClusterId=7 ProcId=0
GlobalJobId = "ap#7.0#1699999999"
ClusterId = 7
ProcId = 0
EpochWriteDate = 1700000001
*** EPOCH ClusterId=7 ProcId=0
"""


def read(tmp_path, text, kind, *more):
    (file := tmp_path / "ads").write_text(text)
    return SavedAds(Config(), [str(file)], "p").read("p", kind, *more)


def test_a_transfer_takes_its_schedd_from_the_run_beside_it(tmp_path):
    found = read(tmp_path, EPOCHS, "transfer")
    assert [key.split("#")[0] for key in found.keys] == ["ap", "ap"]
    for attempt, key in enumerate(found.keys):
        assert key.startswith(f"ap#7.0#0#1700000000#INPUT#osdf:///a#{attempt}")


def test_slots_without_a_name_are_each_counted(tmp_path):
    found = read(tmp_path, "Cpus = 1\n\nCpus = 1\n", "slot")
    assert (len(set(found.keys)), found.scopes) == (2, ["", ""])


def test_a_constraint_judges_the_last_ad_of_each_slot(tmp_path):
    slots = {"a": (1, 4), "b": (4, 1), "c": (4,)}
    text = "".join(
        f'Name = "{name}"\nCpus = {cpus}\nWeight = Cpus * 2\nDisk = 7\n\n'
        for name, sizes in slots.items()
        for cpus in sizes
    )
    found = read(tmp_path, text, "slot", ["Disk"], "weight > 2")
    assert found.ads == [{"Name": "a", "Disk": 7}, {"Name": "c", "Disk": 7}]


def test_a_file_that_begins_with_zeros_is_utf8(tmp_path):
    assert read(tmp_path, "\0" * 4096 + '\n\nMyType = "Machine"\nName = "é"\n', "slot").keys == ["é"]
