"""Real programs that write to /data. A command that writes a tree or a table prints what its reader must print."""

import hashlib
import os
import random
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

DATA = Path("/data")
SCRATCH = Path("/scratch")
TOOLS = Path(sys.executable).parent.parent
NUMBERS_IN_A_MIB = 1 << 18


def run(program, *arguments):
    # The environment has been moved since it was installed, so git must be told where its parts are.
    variables = {
        "PATH": f"{TOOLS}/bin:/bin",
        "HOME": SCRATCH,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_EXEC_PATH": TOOLS / "libexec/git-core",
        "GIT_TEMPLATE_DIR": TOOLS / "share/git-core/templates",
    }
    subprocess.run([TOOLS / "bin" / program, *arguments], env=variables, stdout=sys.stderr, check=True)


def save(step):
    """Saves shards in a temporary folder and renames it, replaces `latest`, and drops the checkpoint before."""
    import numpy
    from safetensors.numpy import save_file

    draft = DATA / f"tmp-step-{step}"
    draft.mkdir()
    for shard, mebibytes in enumerate([1, 20]):
        save_file({"weights": numpy.full(mebibytes * NUMBERS_IN_A_MIB, step, numpy.int32)}, draft / f"shard-{shard}")
    draft.rename(DATA / f"step-{step}")
    (DATA / "latest.tmp").write_text(f"step-{step}")
    (DATA / "latest.tmp").replace(DATA / "latest")
    if step > 1:
        shutil.rmtree(DATA / f"step-{step - 1}")
    with open(DATA / "log", "a") as log:
        print(step, file=log)


def train():
    """Resumes from the latest checkpoint, in which every number is its step, and saves the next."""
    from safetensors.numpy import load_file

    step = 0
    if (DATA / "latest").exists():
        shards = [load_file(shard)["weights"] for shard in (DATA / (DATA / "latest").read_text()).iterdir()]
        assert sum(map(len, shards)) == 21 * NUMBERS_IN_A_MIB
        (step,) = {int(end) for shard in shards for end in (shard.min(), shard.max())}
    save(step + 1)
    print(f"resumed from {step}")


def query(*statements):
    import duckdb

    # Parquet is built in, and nothing may be downloaded.
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    print([database.execute(statement).fetchall() for statement in statements][-1])


def write_table():
    query(
        "CREATE TABLE events AS SELECT range % 3 AS year, range % 4 AS month, hash(range) AS value FROM range(1200000)",
        "COPY events TO '/data/table' (FORMAT parquet, PARTITION_BY (year, month))",
        "SELECT year, month, count(*), sum(value) FROM events GROUP BY ALL ORDER BY ALL",
    )


def read_table():
    query("SELECT year, month, count(*), sum(value) FROM '/data/table/*/*/*.parquet' GROUP BY ALL ORDER BY ALL")


def make_tree():
    tree, chance = SCRATCH / "tree", random.Random(1)
    sizes = {f"src/{index % 5}/deep/{index}.txt": chance.randrange(30_000) for index in range(40)}
    for name, size in {**sizes, "empty": 0, "run.sh": 100, "caf\u00e9 & 100%.txt": 10, "large": 9 << 20}.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(chance.randbytes(size))
    (tree / "run.sh").chmod(0o755)
    return tree


def describe(tree):
    for path in sorted(tree.rglob("*")):
        if ".git" not in path.parts:
            print(path.relative_to(tree), "folder" if path.is_dir() else hashlib.sha256(path.read_bytes()).hexdigest())


def extract():
    tree = make_tree()
    (tree / "src/nothing").mkdir()
    with tarfile.open(SCRATCH / "tree.tar", "w") as archive:
        archive.add(tree, "tree")
    # The second time, every name exists.
    for _ in range(2):
        run("tar", "-xf", SCRATCH / "tree.tar", "-C", DATA)
    describe(tree)


def clone():
    tree = make_tree()
    run("git", "init", "--quiet", tree)
    run("git", "-C", tree, "add", ".")
    run("git", "-C", tree, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "First")
    run("git", "clone", "--quiet", tree, DATA / "tree")
    describe(tree)


def check_clone():
    run("git", "-C", DATA / "tree", "fsck", "--full", "--strict")
    run("git", "-C", DATA / "tree", "diff", "--exit-code", "--stat", "HEAD")
    describe(DATA / "tree")


os.chdir(SCRATCH)
{
    "train": train,
    "write-table": write_table,
    "read-table": read_table,
    "extract": extract,
    "describe": lambda: describe(DATA / "tree"),
    "clone": clone,
    "check-clone": check_clone,
}[sys.argv[1]]()
