package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/chromedp/chromedp/kb"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/test/rig"
)

// consoleMarkup would leave a trace if any page took it for HTML.
const consoleMarkup = `<img id=forged src=x onerror=alert(1)></pre><b>`

func TestConsoleInChromium(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	endpoint := m.AWSEnv["AWS_ENDPOINT_URL"]
	home := endpoint + "/_console/"
	tab := newBrowserTab(t, endpoint)

	tab.open(endpoint)
	tab.see("#signed-out", "muster console")
	tab.open(m.Run("console"))
	tab.see("#no-clusters", "muster demo")
	equal(t, "the address after signing in", tab.eval("location.href"), home)

	shared := m.Elastic("web", 0, 1, rig.IdleFor(1))
	tab.see("main", "web", "Active", "1 off")
	for _, step := range []struct {
		name string
		run  func(*testing.T, *rig.Cluster, browserTab)
	}{
		{"a group is resized", consoleResizes},
		{"a node goes from off to busy and back", consoleWatchesANode},
		{"updates leave the reader alone", consoleKeepsTheReadersPlace},
		{"tasks that start under an open dialog are spared", consoleSparesTasksThatHaveStarted},
		{"a node is drained and replaced", consoleReplacesANode},
		{"a failed script's output is read", consoleShowsAFailedBoot},
		{"a stack and costs are shown", consoleShowsStacksAndCosts},
		{"a read-only key cannot act", consoleRefusesAReadOnlyKey},
	} {
		passed := t.Run(step.name, func(t *testing.T) {
			c, tab := shared.In(t), tab.in(t)
			tab.open(home + "clusters/web")
			step.run(t, c, tab)
			equal(t, "the browser's complaints", strings.Join(tab.complaints(), "\n"), "")
		})
		if !passed {
			return
		}
	}

	t.Run("instances cannot reach it", func(t *testing.T) {
		reply := shared.In(t).Sh(`. /etc/profile.d/00-muster-aws.sh; curl -si "$AWS_ENDPOINT_URL/_console/"`)
		contains(t, reply, "X-Amzn-Requestid")
		lacks(t, reply, "<html")
	})

	t.Run("an object is served in a sandbox", func(t *testing.T) {
		c := shared.In(t)
		c.Upload("page.html", "<script>alert(1)</script>")
		object, err := s3.NewFromConfig(c.Config(), func(o *s3.Options) { o.UsePathStyle = true }).GetObject(
			t.Context(), &s3.GetObjectInput{Bucket: new(rig.Bucket), Key: new("page.html"), ResponseContentType: new("text/html")})
		c.Check(err)
		c.Check(object.Body.Close())
		equal(t, "its policy", middleware.GetRawResponse(object.ResultMetadata).(*smithyhttp.Response).Header.Get("Content-Security-Policy"), "sandbox")
	})
}

func consoleResizes(t *testing.T, c *rig.Cluster, tab browserTab) {
	tab.press(`#group-compute [data-action=resize]`)
	tab.fill(`dialog [name=minimum]`, "3"+kb.Enter)
	tab.see("dialog .error", "minimum")
	tab.fill(`dialog [name=minimum]`, "0")
	tab.fill(`dialog [name=maximum]`, "2"+kb.Enter)
	tab.see("#toast", "Resizing compute")
	tab.see("#nodes", "max 2", "2 off")
	equal(t, "the focus", tab.eval("document.activeElement.dataset.action"), "resize")
	c.Await("compute", "ACTIVE")
	equal(t, "Slurm's nodes", c.Sh("sinfo -h -o %N"), "compute-[1-2]")
}

const consoleFirstNode = `document.querySelector("#group-compute .map a")?.ariaLabel`

func consoleWatchesANode(t *testing.T, c *rig.Cluster, tab browserTab) {
	tab.until(consoleFirstNode, "compute-1: off")
	id := c.Hold(fmt.Sprintf(`-w compute-1 -J $'%s\e[31m\nred'`, consoleMarkup[:23]))
	tab.until(consoleFirstNode, "compute-1: busy")
	tab.see("#job-"+id, consoleMarkup[:23]+"␛[31m␊red", "Running", "compute-1")
	tab.until(`document.querySelector(".chart .area.busy").getAttribute("d") !== ""`, "true")
	equal(t, "what the job's name made", tab.eval(`document.getElementById("forged")`), "null")
	c.Release(id)
	tab.until(consoleFirstNode, "compute-1: off")
	tab.see("#jobs", "No job waits or runs")
}

func consoleKeepsTheReadersPlace(t *testing.T, c *rig.Cluster, tab browserTab) {
	submit := func(name string) { c.Sh("sbatch --hold -J " + name + " --wrap true") }
	c.Sh("for i in $(seq 52); do sbatch --hold -J many --wrap true; done")
	tab.see("#waits", "52 jobs wait", "It is held.")
	tab.press(`#waits a`)
	tab.see("#pager", "1–50 of 52")
	tab.press("#next")
	tab.see("#pager", "51–52 of 52")

	tab.keys("/")
	tab.until("document.activeElement.id", "search")
	tab.fill("#search", "man")
	tab.see("#pager", "1–50 of 52")
	tab.until(`document.querySelector("#search").defaultValue`, "man")
	tab.eval("scrollTo(0, 300)")
	submit("mango")
	tab.see("#pager", "of 53")
	equal(t, "the search, the focus and the scroll position", tab.eval("[document.activeElement.value, document.activeElement.id, scrollY]"), "man,search,300")
	tab.keys("go")
	tab.until(`document.querySelectorAll("tbody tr").length`, "1")

	tab.press("tbody [data-action=cancel]")
	submit("mangos")
	tab.until(`document.querySelectorAll("tbody tr").length`, "2")
	tab.press("dialog [type=submit]")
	tab.see("#toast", "is cancelled")
	c.UntilSh("squeue -h -n mango,mangos -o %j", "mangos")

	tab.until(`document.querySelectorAll("tbody tr").length`, "1")
	tab.press("tbody th a")
	tab.see("#why", "JobHeldUser", "scontrol release")
	var jobs []client.JobDetail
	c.JSON(&jobs, "jobs", "web", "--state", "waiting")
	equal(t, "the jobs that the command line lists", len(jobs), 53)
	fails(t, c.Try("", "jobs", "web", "--queue", "absent"), `has no queue "absent"`)
	fails(t, c.Try("", "why", "web", "12_3"), "the number that begins its line")
	contains(t, c.Run("cancel", "web", fmt.Sprint(jobs[0].ID)), "is cancelled")
	fails(t, c.Try("", "cancel", "web", fmt.Sprint(jobs[0].ID)), "has no job")
	c.Sh("scancel --me")
}

func consoleSparesTasksThatHaveStarted(_ *testing.T, c *rig.Cluster, tab browserTab) {
	array := c.Sh("sbatch --parsable --hold --array=4-5 " + untilReleased)
	tab.press("#job-" + array + " [data-action=cancel]")
	tab.see("dialog", array+"_[4-5]")
	c.Sh("scontrol release " + array)
	c.UntilSh("squeue -h -j "+array+" -o %T | xargs", "RUNNING RUNNING")
	tab.press("dialog [type=submit]")
	tab.see("body", "Nothing was cancelled")
	c.Sh("touch release")
	c.UntilSh("squeue -h -t all -j "+array+" -o %T | xargs", "COMPLETED COMPLETED")
	c.UntilRunning()
}

func consoleReplacesANode(t *testing.T, c *rig.Cluster, tab browserTab) {
	id := c.Hold("-w compute-2")
	first := c.Nodes()[0].InstanceID
	tab.focus("#group-compute .map a")
	tab.keys(kb.ArrowRight + kb.Enter)
	tab.see("#heading", "compute-2", "Busy")
	tab.see("#boot", "Launch and register", "Join Slurm", "Ready for jobs")

	tab.press("[data-action=drain]")
	tab.fill("dialog [name=reason]", "muster: slow disk"+kb.Enter)
	tab.see("#heading", "Draining", "slow disk")
	equal(t, "Slurm's reason", c.Sh("sinfo -h -n compute-2 -o %E"), "operator: muster: slow disk")
	tab.press("[data-action=undrain]")
	tab.press("dialog [type=submit]")
	tab.see("#heading", "Busy")

	tab.press("[data-action=replace]")
	tab.press("dialog [type=submit]")
	tab.see("#heading", "Draining", "being replaced")
	fails(t, c.Try("", "undrain", "web", "compute-2"), "being replaced")
	fails(t, c.Try("", "drain", "web", "ALL"), `no node "ALL"`)
	c.Release(id)
	tab.see("#instance", "Its last instance", first)

	id = c.Hold("-w compute-2 --no-requeue")
	tab.see("#heading", "Busy")
	lacks(t, tab.eval(`document.querySelector("#instance").innerText`), first)
	c.Run("replace", "web", "compute-2", "--now")
	tab.see("#instance", "Replacement requested")
	c.UntilSh(rig.JobOutcome(id), "NODE_FAIL 0")
}

func consoleShowsAFailedBoot(t *testing.T, c *rig.Cluster, tab browserTab) {
	script := c.Script("mount-scratch", fmt.Sprintf(`printf '\e[31mno such volume\e[0m %%s \e]0;title\a\n' '%s'; exit 3`, consoleMarkup), "")
	c.CreateGroup("broken", 0, 1, rig.Stages([]rig.Action{script}, nil))
	c.CreateQueue("doomed", nil, c.Resource("broken").ID)
	c.Sh("sbatch -p doomed --no-requeue --wrap true")
	c.UntilLogged(firstInstance(t, c, "broken"), "TERMINATED")
	c.Sh("scancel --me")

	tab.press(`.tabs a[href$=instances]`)
	tab.fill("#search", "broken failed")
	tab.until(`document.querySelector("tbody")?.innerText.includes("compute")`, "false")
	tab.press("tbody tr:last-child th a")
	tab.see("#boot .bad", "mount-scratch")
	tab.see("#logs", "exit code 3", "no such volume "+consoleMarkup+" ␛]0;title␇")
	equal(t, "what the output made", tab.eval(`document.getElementById("forged")`), "null")
}

func consoleShowsStacksAndCosts(t *testing.T, c *rig.Cluster, tab browserTab) {
	template := filepath.Join(t.TempDir(), "network.yaml")
	c.Check(os.WriteFile(template, []byte("Resources:\n  Network: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.9.0.0/16}}\n"), 0o600))
	c.Run("deploy", template, "--stack", "network")
	tab.press(`.sections a[href$=stacks]`)
	tab.press("#stacks th a")
	tab.see("#events", "Network", "AWS::EC2::VPC", "Create in progress", "Create complete")
	tab.press(`a[href$=resources]`)
	tab.see("#resources", "vpc-")

	tab.press(`.sections a[href$=costs]`)
	tab.press(`a[href$="by=job"]`)
	tab.see("#costs table", consoleMarkup[:23], "ec2-user", "Boot and idle time", "$0.0")
	equal(t, "what the job's name made", tab.eval(`document.getElementById("forged")`), "null")
}

func consoleRefusesAReadOnlyKey(t *testing.T, c *rig.Cluster, tab browserTab) {
	var key client.Key
	c.JSON(&key, "keys", "add", "viewer", "--read-only")
	link := c.TryProgram("", "env", "MUSTER_ENDPOINT="+c.AWSEnv["AWS_ENDPOINT_URL"],
		"AWS_ACCESS_KEY_ID="+key.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+key.SecretAccessKey, rig.Binary(), "console")
	equal(t, "the exit status, after "+link.Stderr, link.Code, 0)
	id := c.Sh("sbatch --parsable --hold --wrap true")

	tab.open(link.Stdout)
	tab.see(".who", "viewer", "Read-only")
	tab.press("main h2 a")
	tab.see("#job-"+id, "It is held.")
	equal(t, "the actions on offer", tab.eval(`document.querySelectorAll("[data-action]").length`), "0")
	for _, action := range []string{"resize", "resume", "drain", "undrain", "replace", "cancel"} {
		contains(t, tab.eval(`fetch("/_console/actions/%s", {
			method: "POST", headers: {"X-Muster-Console": localStorage["muster-token"]},
			body: new URLSearchParams("cluster=web&region=us-east-1&group=compute&minimum=0&maximum=5&node=compute-1&job=%s"),
		}).then(async (reply) => reply.status + await reply.text())`, action, id), "403", "read-only")
	}
	equal(t, "the job's state", c.Sh("squeue -h -o %T -j "+id), "PENDING")

	c.Run("keys", "revoke", "viewer")
	tab.see("#signed-out", "Sign in")
}
