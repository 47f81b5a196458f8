package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/muster-hpc/muster/test/rig"
)

func keptObjects(m *rig.Muster) *s3.Client {
	return s3.NewFromConfig(m.Config(), func(o *s3.Options) { o.UsePathStyle = true })
}

func putKeptObject(t *testing.T, m *rig.Muster, content string) error {
	_, err := keptObjects(m).PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("kept"), Key: new("note"), Body: strings.NewReader(content)})
	return err
}

func makeKeptObject(t *testing.T, m *rig.Muster, content string) {
	_, err := keptObjects(m).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("kept")})
	m.Check(err)
	m.Check(putKeptObject(t, m, content))
}

func keptObject(t *testing.T, m *rig.Muster) string {
	out, err := keptObjects(m).GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("kept"), Key: new("note")})
	m.Check(err)
	defer func() { _ = out.Body.Close() }()
	content, err := io.ReadAll(out.Body)
	m.Check(err)
	return string(content)
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	const settings = "quotas:\n  clustersPerRegion: 3\n"
	m := rig.Start(t, settings)
	c := m.Elastic("kept", 0, 2, func(in *pcs.CreateClusterInput) {
		in.SlurmConfiguration.Accounting = &types.AccountingRequest{Mode: types.AccountingModeStandard}
	})
	makeKeptObject(t, m, "before")
	c.Sh("sudo sacctmgr -i add qos brief MaxWall=10")
	finished := c.Sh("sbatch --parsable --wrap true")
	c.UntilSh(accountedState(finished), "COMPLETED ec2-user")
	running := c.Hold("")
	queued := c.Sh("sbatch --parsable --hold --wrap 'echo ran >queued-output'")

	file := filepath.Join(t.TempDir(), "muster.zip")
	contains(t, m.Run("backup", file), `"kept"`)
	info, err := os.Stat(file)
	m.Check(err)
	equal(t, "the backup's mode", info.Mode(), 0o600)
	fails(t, m.Try("", "backup", file), "exists", "--replace")
	fails(t, m.Try("", "backup", filepath.Join(m.Home, "muster.zip")), "inside the state folder")
	c.Release(running)
	m.Check(putKeptObject(t, m, "after"))

	fails(t, m.Try("", "restore", "--replace", file), "another Muster server is using")
	m.Kill()
	fails(t, m.Try("", "restore", "--replace", file), "still running", "muster down")
	m.Run("down")
	fails(t, m.Try("", "restore", file), "holds an installation", "--replace")
	m.Run("down", "--purge")

	restored := rig.New(t, "")
	restored.Run("restore", file)
	restored.Up("--listen", "127.0.0.1:0")
	c.Muster = restored
	equal(t, "the operator's key", restored.AWSEnv["AWS_SECRET_ACCESS_KEY"], m.AWSEnv["AWS_SECRET_ACCESS_KEY"])
	text, err := os.ReadFile(filepath.Join(restored.Home, "muster.yaml"))
	m.Check(err)
	equal(t, "muster.yaml", string(text), settings)
	equal(t, "the object", keptObject(t, restored), "before")
	c.UntilSh(accountedState(finished), "COMPLETED ec2-user")
	equal(t, "the QOS", c.Sh("sacctmgr -nP show qos brief format=maxwall"), "00:10:00")
	equal(t, "the queued job", c.Sh(rig.JobOutcome(queued)), "PENDING 0")
	c.UntilSh("squeue -h -j "+running+" -O restartcnt | xargs", "1")
	c.Sh("scontrol release " + queued)
	c.UntilSh(accountedState(queued)+"; cat queued-output", "COMPLETED ec2-user\nran")

	// Over itself, an installation goes back in time and keeps its /home. Accounting that is off is kept too.
	configureSlurm(t, c, "ACTIVE", types.UpdateClusterSlurmConfigurationRequest{Accounting: &types.UpdateAccountingRequest{Mode: types.AccountingModeNone}})
	restored.Run("keys", "add", "leaver")
	restored.Run("backup", "--replace", file)
	restored.Run("keys", "revoke", "leaver")
	later := c.Sh("sbatch --parsable --hold --wrap true")
	restored.Run("down")
	contains(t, restored.Run("restore", "--replace", file), "The files that it replaced are in", "revoked or never had them: leaver")
	restored.Up()
	configureSlurm(t, c, "ACTIVE", types.UpdateClusterSlurmConfigurationRequest{Accounting: &types.UpdateAccountingRequest{Mode: types.AccountingModeStandard}})
	c.UntilSh(accountedState(queued)+"; cat queued-output", "COMPLETED ec2-user\nran")
	contains(t, c.Sh("! squeue -j "+later+" 2>&1"), "Invalid job id")
	c.Sh("[ $(sbatch --parsable --hold --wrap true) -gt " + later + " ]")
}

// smallDisk mounts a file system on a folder, and returns what leaves it so many bytes free.
func smallDisk(t *testing.T, m *rig.Muster, dir string) (leave func(free uint64)) {
	m.Check(syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1g,mode=700"))
	t.Cleanup(func() { m.Check(syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return func(free uint64) {
		rig.Until(t, "the disk to change its size", func() string { // a write may come in between
			var disk syscall.Statfs_t
			m.Check(syscall.Statfs(dir, &disk))
			if err := syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", (disk.Blocks-disk.Bfree)*uint64(disk.Bsize)+free)); err != nil {
				return err.Error()
			}
			return ""
		})
	}
}

func TestFullDisks(t *testing.T) {
	t.Parallel()
	m, backups := rig.New(t, ""), t.TempDir()
	leaveForState, leaveForBackups := smallDisk(t, m, m.Home), smallDisk(t, m, backups)
	t.Cleanup(func() { m.Run("down", "--purge") })
	m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	makeKeptObject(t, m, "before")
	file := filepath.Join(backups, "muster.zip")
	m.Run("backup", file)

	leaveForBackups(4096)
	fails(t, m.Try("", "backup", "--replace", file), "is full, so no backup was written")
	left, err := os.ReadDir(backups)
	m.Check(err)
	equal(t, "how many files are on the full disk", len(left), 1)
	contains(t, m.Run("restore", "--check", file), "is whole")
	leaveForBackups(1 << 30)

	leaveForState(0)
	secrets, made := secretsmanager.NewFromConfig(m.Config()), 0
	create := func() error {
		_, err := secrets.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: new(fmt.Sprint("s", made)), SecretString: new(strings.Repeat("x", 60000))})
		return err
	}
	for err = create(); err == nil && made < 2000; err = create() { // The store's log has room of its own.
		made++
	}
	equal(t, "whether hundreds of large records went into the store's own room", made > 400, true)
	contains(t, fmt.Sprint(err), "the disk of MUSTER_HOME is full")
	contains(t, fmt.Sprint(putKeptObject(t, m, "after")), "the disk of MUSTER_HOME has no room")
	fails(t, m.Try("", "backup", "--replace", file), "has no room for a copy of state.db")
	equal(t, "the object, on a full disk", keptObject(t, m), "before")
	m.Kill()

	leaveForState(1 << 30)
	m.Up()
	secrets = secretsmanager.NewFromConfig(m.Config())
	m.Check(create())
	listed := 0
	for pages := secretsmanager.NewListSecretsPaginator(secrets, &secretsmanager.ListSecretsInput{MaxResults: new(int32(100))}); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		m.Check(err)
		listed += len(page.SecretList)
	}
	equal(t, "how many secrets there are", listed, made+1)

	m.Run("down")
	leaveForState(0)
	fails(t, m.Try("", "restore", "--replace", file), "has no room", "nothing was changed")
	leaveForState(1 << 30)
	m.Up()
	equal(t, "the object, afterwards", keptObject(t, m), "before")
}
