import subprocess


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)
        self.git("init")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", "--no-optional-locks", "-C", self.path, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", *files)
        self.git("commit", "-m", "change")

    def state(self):
        return {
            p: (p.read_bytes(), p.stat().st_mtime_ns) for p in self.path.rglob("*") if p.is_file()
        }
