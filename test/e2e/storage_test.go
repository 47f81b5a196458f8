package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/efs"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/creack/pty"

	"github.com/muster-hpc/muster/examples"
	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// storedItems returns what `muster storage list` shows of one kind and state.
func storedItems(m *rig.Muster, kind client.StorageKind, state client.StorageState) (items []client.StorageItem) {
	m.JSON(&items, "storage", "list")
	return slices.DeleteFunc(items, func(item client.StorageItem) bool { return item.Kind != kind || item.State != state })
}

func storedItem(t *testing.T, m *rig.Muster, kind client.StorageKind, state client.StorageState) client.StorageItem {
	t.Helper()
	items := storedItems(m, kind, state)
	equal(t, fmt.Sprintf("items that are %s and of the kind %s", state, kind), len(items), 1)
	return items[0]
}

// answering runs muster at a terminal, and returns all that it showed.
func answering(t *testing.T, m *rig.Muster, answer string, args ...string) string {
	t.Helper()
	cmd := m.Command(t.Context(), rig.Binary(), args...)
	terminal, err := pty.Start(cmd)
	m.Check(err)
	_, err = io.WriteString(terminal, answer+"\n")
	m.Check(err)
	screen, _ := io.ReadAll(terminal) // it ends with an error, when the command does
	_, _ = cmd.Wait(), terminal.Close()
	return string(screen)
}

func TestUpLeavesAForeignFolderAlone(t *testing.T) {
	t.Parallel()
	m := rig.New(t, "")
	mine := filepath.Join(m.Home, "objects", "main.o")
	m.Check(errors.Join(os.Mkdir(filepath.Dir(mine), 0o755), os.WriteFile(mine, []byte("mine"), 0o644)))
	fails(t, m.Try("", "up", "--egress", "none", "--listen", "127.0.0.1:0"), mine, "Muster did not write it", "MUSTER_HOME")
	equal(t, "the file", string(apitest.Call(os.ReadFile(mine)).OK(t)), "mine")
}

func TestALostStoreHarmsNothing(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	path := statedir.Dir(m.Home).StorePath()
	read := func(path string) []byte { return apitest.Call(os.ReadFile(path)).OK(t) }
	// put leaves the store as two contents say. Nil stands for no file.
	put := func(store, log []byte) {
		for suffix, content := range map[string][]byte{"": store, "-wal": log, "-shm": nil} {
			m.Check(os.RemoveAll(path + suffix))
			if content != nil {
				m.Check(os.WriteFile(path+suffix, content, 0o600))
			}
		}
	}
	m.Run("down")
	older := read(path)
	m.Up()
	c := m.Elastic("lab", 1, 1)
	job, files := c.Hold(""), createEFS(t, m, "files")
	c.RootSh("compute-1", "mkdir /efs; mount -t efs "+files+":/ /efs; echo results >/efs/file")
	backup := filepath.Join(t.TempDir(), "backup.zip")
	m.Upload("key", "content")
	m.Run("backup", backup)
	m.Upload("later", "more")

	m.Kill()
	store, log := read(path), read(path+"-wal")
	for _, harm := range [][2][]byte{{nil, nil}, {store, nil}, {{}, log}, {older, nil}} {
		put(harm[0], harm[1])
		fails(t, m.Try("", "up"), "state.db", "muster restore", "muster up --accept-store")
	}
	put(store, log)
	m.Up()
	c.Release(job)
	equal(t, "the object", m.AWS("s3", "cp", "s3://"+rig.Bucket+"/later", "-"), "more")

	// The flag starts the server on nothing, and all data becomes strays.
	m.Kill()
	put(nil, nil)
	m.Up("--accept-store")
	m.Kill()
	m.Up()
	rig.UntilEqual(t, "the instances left", "0", func() string { return fmt.Sprint(len(m.Agents())) })
	equal(t, "the files set aside", len(apitest.Call(os.ReadDir(storedItem(t, m, client.StorageObjects, client.StorageStray).Locations[0])).OK(t)), 2)
	storedItem(t, m, client.StorageHome, client.StorageStray)
	storedItem(t, m, client.StorageAccounting, client.StorageStray)
	equal(t, "the stray's expiry", storedItem(t, m, client.StorageFileSystem, client.StorageStray).ExpiresAt.IsZero(), true)
	contains(t, m.Run("storage", "restore", files), "The file system "+files)

	// A backup brings it all back, even a file system that was deleted after it.
	apitest.Call(efs.NewFromConfig(m.Config()).DeleteFileSystem(t.Context(), &efs.DeleteFileSystemInput{FileSystemId: &files})).OK(t)
	m.Run("down")
	m.Run("restore", "--replace", backup)
	m.Up()
	c.UntilSh("ls started-"+job, "started-"+job)
	equal(t, "the file", c.RootSh("login", "mkdir /back; mount -t efs "+files+":/ /back; cat /back/file"), "results")
	m.Run("storage", "rm", storedItem(t, m, client.StorageReplaced, client.StorageKept).ID)
	equal(t, "what is left of the replaced state", len(storedItems(m, client.StorageReplaced, client.StorageKept)), 0)
}

func TestAReplacedFileSystemIsKept(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	c := m.Elastic("lab", 1, 1)
	template := deployFolder(t, "t.yaml", `
Parameters: {Mode: {Type: String, Default: generalPurpose}}
Resources:
  Files: {Type: AWS::EFS::FileSystem, Properties: {PerformanceMode: !Ref Mode}}
Outputs: {Id: {Value: !Ref Files}}
`) + "/t.yaml"
	var deployed struct{ Outputs struct{ ID string } }
	m.JSON(&deployed, "deploy", template, "--stack", "data")
	id := deployed.Outputs.ID
	c.UntilRunning("compute-1")
	c.RootSh("compute-1", "mkdir /efs; mount -t efs "+id+":/ /efs; chmod 777 /efs; head -c 2M /dev/urandom >/efs/big")
	job := c.Sh(`sbatch --parsable --wrap 'set -e; echo before >/efs/log; touch started; until [ -e release ]; do sleep 0.2; done; grep before /efs/log; echo after >>/efs/log'`)
	c.UntilSh("ls started", "started")

	replace := []string{"deploy", template, "--stack", "data", "-p", "Mode=maxIO"}
	told := m.Run(replace...)
	c.Sh("touch release")
	c.UntilSh(rig.JobOutcome(job), "COMPLETED 0")
	kept := storedItem(t, m, client.StorageFileSystem, client.StorageKept)
	contains(t, told, kept.ID, "muster storage restore")
	equal(t, "the owner", kept.Owner, "stack data")
	equal(t, "the size is counted", *kept.Bytes >= 2<<20, true)
	equal(t, "the time that it is kept", kept.ExpiresAt.Sub(kept.DeletedAt), 7*24*time.Hour)
	mount := "mkdir -p /again; mount -t efs " + id + ":/ /again; xargs </again/log"
	fails(t, m.Try("", "exec", c.Name, "--user", "root", "--", "sh", "-ec", mount), "does not exist")
	fails(t, m.Try("", "storage", "rm", storedItem(t, m, client.StorageFileSystem, client.StorageLive).ID), "is in use")
	contains(t, answering(t, m, "n", "storage", "rm", id), "the files of "+id, "2.0 MiB", "[y/N]", "nothing was erased")
	contains(t, answering(t, m, "n", "deploy", template, "--stack", "data", "-p", "Mode=generalPurpose"), "for 7 days", "[y/N]", "nothing was changed")

	m.Run("storage", "restore", id)
	equal(t, "the restored file", c.RootSh("login", mount), "before after")
	described := apitest.Call(efs.NewFromConfig(m.Config()).DescribeFileSystems(t.Context(), &efs.DescribeFileSystemsInput{FileSystemId: &id})).OK(t)
	equal(t, "its mode", string(described.FileSystems[0].PerformanceMode), "generalPurpose")
}

func TestAccountingOutlivesItsCluster(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	template := deployFolder(t, "t.yaml", examples.ClusterTemplate) + "/t.yaml"
	deploy := func(name string) (*rig.Cluster, string) {
		return &rig.Cluster{Muster: m, Name: name}, m.Run("deploy", template, "--stack", "lab", "-p", "ClusterName="+name, "-p", "Accounting=STANDARD", "-p", "MaxNodes=1")
	}
	const jobs = "sacct -a -D -X -n -P -S 2020-01-01 -o jobname,user,account,qos,state | sort | xargs"
	old, _ := deploy("old-lab")
	old.Sh(`sudo sacctmgr -i add qos brief MaxWall=60; sudo sacctmgr -i add account physics; sudo sacctmgr -i add user ec2-user account=physics qos=brief
		echo thesis >notes; until srun -J first -A physics -q brief true; do sleep 0.2; done`)
	old.UntilSh(jobs, "first|ec2-user|physics|brief|COMPLETED")

	renamed, told := deploy("new-lab")
	database, homes := storedItem(t, m, client.StorageAccounting, client.StorageKept), storedItem(t, m, client.StorageHome, client.StorageKept)
	contains(t, told, database.ID, "the accounting database of the cluster old-lab", homes.ID)
	equal(t, "homes have no expiry", homes.ExpiresAt.IsZero(), true)
	fails(t, m.Try("", "storage", "restore", database.ID), "--cluster")

	// The new cluster has given the same ids to others.
	renamed.Sh("sudo sacctmgr -i add qos long; sudo sacctmgr -i add account biology; sudo sacctmgr -i add user ec2-user account=biology qos=long")
	renamed.UntilSh("sbatch --test-only -A biology -q long --wrap true 2>/dev/null && echo known", "known")
	running := renamed.Hold("-J second -A biology -q long")
	for range 2 { // a repeat adds nothing
		contains(t, m.Run("storage", "restore", database.ID, "--cluster", "new-lab"), "1 job ")
	}
	renamed.Release(running)
	renamed.Sh("srun -J third -A physics -q brief true")
	all := "first|ec2-user|physics|brief|COMPLETED second|ec2-user|biology|long|COMPLETED third|ec2-user|physics|brief|COMPLETED"
	renamed.UntilSh(jobs, all)
	equal(t, "the user's associations", renamed.Sh("sacctmgr -nP show user ec2-user withassoc format=defaultaccount,account,qos | sort | xargs"),
		"biology|biology|long biology|physics|brief")

	var restored client.Restored
	m.JSON(&restored, "storage", "restore", homes.ID)
	equal(t, "the old home", renamed.Sh("sudo mkdir /old; sudo mount -t efs "+restored.FileSystemID+":/ /old; cat /old/ec2-user/notes"), "thesis")

	// A database that has been switched off is kept too.
	m.Run("storage", "rm", database.ID)
	apitest.Call(m.PCS().UpdateCluster(t.Context(), &pcs.UpdateClusterInput{
		ClusterIdentifier:  &renamed.Name,
		SlurmConfiguration: &types.UpdateClusterSlurmConfigurationRequest{Accounting: &types.UpdateAccountingRequest{Mode: types.AccountingModeNone}},
	})).OK(t)
	renamed.Await("new-lab", "ACTIVE")
	contains(t, answering(t, m, "n", "destroy", "lab"), "The accounting database of new-lab is deleted", "nothing was deleted")
	told = m.Run("destroy", "lab")
	database = storedItem(t, m, client.StorageAccounting, client.StorageKept)
	contains(t, told, database.ID)
	again, _ := deploy("new-lab")
	m.Run("storage", "restore", database.ID)
	equal(t, "the jobs", again.Sh(jobs), all)
	equal(t, "their steps", strings.Count(again.Sh("sacct -a -D -n -P -S 2020-01-01 -o jobid"), "."), 3)
}
