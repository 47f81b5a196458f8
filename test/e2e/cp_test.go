package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

func TestCopyingFiles(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "users: [{name: ada, uid: 2001}]")
	c := m.CreateCluster("lab")
	local := t.TempDir()
	here := func(name string) string { return filepath.Join(local, name) }
	sh := func(t *testing.T, script string) string {
		t.Helper()
		result := m.TryProgram("", "bash", "-ec", `cd "$0"; `+script, local)
		equal(t, "the complaints of "+script, result.Stderr, "")
		return result.Stdout
	}
	const odd = `-it's $(touch ran) \t é [1]*`
	large := make([]byte, 5<<20)
	_, _ = rand.Read(large)
	m.Check(os.WriteFile(here(odd), large, 0o600))
	sh(t, `mkdir -p 'my data'/{empty,fixed} back; cd 'my data'; echo 'echo ran' >run.sh; cp -p ../-it* fixed; ln -s run.sh link
		chmod 775 run.sh; chmod 555 fixed; touch -d 2020-01-01 run.sh`)
	c.Sh(`echo 'echo Welcome' >>.profile`)

	t.Run("a folder goes and comes back the same", func(t *testing.T) {
		const list = `export LC_ALL=C; find . -printf '%p %M %l\n' | sort; stat -c %Y run.sh; cat run.sh fixed/* | sha256sum`
		want := sh(t, "cd 'my data'; "+list)
		m.Run("cp", here("my data"), "lab:")
		equal(t, "on the cluster", c.Sh("cd 'my data'; "+list), "Welcome\n"+want)
		m.Run("cp", "lab:my data", here("back"))
		equal(t, "in a folder", sh(t, "cd 'back/my data'; "+list), want)
		m.Run("cp", "lab:~/my data/", here("renamed"))
		equal(t, "with a new name", sh(t, "cd renamed; "+list), want)
	})
	t.Run("names are text, and patterns match", func(t *testing.T) {
		m.Run("cp", here(odd), here("my data/link"), "lab:")
		m.Run("cp", here("my data/run.sh"), "lab:new name")
		m.Run("cp", "lab:"+odd, "lab:li*", "lab:new n?me", here("back"))
		equal(t, "what came back", sh(t, `cmp ./-it* back/-it*; back/link; back/'new name'`), "ran\nran")
		c.Sh("test ! -e ran")
	})
	t.Run("as a user and on a node", func(t *testing.T) {
		c.RootSh("login", "install -d -m 2777 -g users /home/project")
		m.Run("cp", "--user", "ada", here("my data"), "lab:/home/project")
		equal(t, "the owner", c.RootSh("login", "stat -c '%U %G %a' /home/project/my*/run.sh"), "ada users 775")
		m.Run("cp", "--node", "controller", "--user", "root", "lab:/etc/slurm/slurm.conf", local)
		contains(t, sh(t, "cat slurm.conf"), "ClusterName=")
	})
	t.Run("a folder is merged into one that exists", func(t *testing.T) {
		c.Sh(`mkdir -p merged/sub elsewhere; chmod 750 merged/sub; ln -s ../elsewhere merged/linked; echo old >merged/sub/both; echo theirs >merged/theirs`)
		sh(t, `mkdir -p merged/{sub/fixed,linked}; echo new | tee merged/sub/{both,fixed/a,.hidden} >merged/linked/a; chmod 555 merged/sub/fixed`)
		m.Run("cp", here("merged"), "lab:")
		equal(t, "the result", c.Sh(`cd merged; stat -c %a sub sub/fixed; cat sub/{both,fixed/a,.hidden} ../elsewhere/a theirs; find ~ -name '.muster-*'`),
			"Welcome\n750\n555\nnew\nnew\nnew\nnew\ntheirs")
	})
	t.Run("an interrupted copy leaves the old files whole", func(t *testing.T) {
		// The sparse file is far too large to arrive before the interruption does.
		const oldFiles, newFiles = "mkdir -p old/data; echo old | tee old/data/{a,huge} >old/huge", "mkdir -p new/data; echo new >new/data/a; truncate -s 8G new/data/huge"
		const arriving, show = "find old -type f -size +1M | wc -l", "cat old/huge old/data/huge | head -c 20; find old -name '.muster-*'"
		sh(t, oldFiles+";"+newFiles)
		c.Sh(oldFiles + ";" + newFiles)
		there := func(script string) string { return strings.TrimPrefix(c.Sh(script), "Welcome\n") }
		locally := func(script string) string { return sh(t, script) }
		for _, copying := range []struct {
			from, to string
			look     func(script string) string
		}{
			{here("new/data/huge"), "lab:old/huge", there}, {here("new/data"), "lab:old", there},
			{"lab:new/data/huge", here("old/huge"), locally}, {"lab:new/data", here("old"), locally},
		} {
			cmd := m.Command(t.Context(), rig.Binary(), "cp", copying.from, copying.to)
			m.Check(cmd.Start())
			rig.UntilEqual(t, "how many files are arriving", "1", func() string { return copying.look(arriving) })
			m.Check(cmd.Process.Signal(os.Interrupt))
			equal(t, "whether the copy failed", cmd.Wait() != nil, true)
			rig.UntilEqual(t, "what is left of copying "+copying.from, "old\nold", func() string { return copying.look(show + " 2>/dev/null || true") })
		}
	})
	t.Run("mistakes", func(t *testing.T) {
		fails(t, m.Try("", "cp", "lab:missing", local), "the cluster has no missing")
		fails(t, m.Try("", "cp", here("missing"), "lab:"), "no such file")
		fails(t, m.Try("", "cp", here(odd), "lab:missing/name"), "no folder /home/ec2-user/missing")
		fails(t, m.Try("", "cp", here(odd), here(odd), "lab:new name"), "is not a folder")
		fails(t, m.Try("", "cp", here("my data"), "lab:new name"), "a folder cannot replace the file")
		fails(t, m.Try("", "cp", here(odd), "lab:/etc"), "Permission denied")
		fails(t, m.Try("", "cp", "lab:/etc/shadow", local), "Permission denied")
		sh(t, "test ! -e shadow; chmod -R u+w .")
	})
}
