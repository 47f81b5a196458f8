package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/test/rig"
)

const monitoringDir = "../../deploy/monitoring/"

// getRoute returns the reply's status and body, with a line end between them.
func getRoute(t *testing.T, m *rig.Muster, path string) string {
	t.Helper()
	reply, err := new(http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(m.AWSEnv["AWS_ENDPOINT_URL"] + path)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	return reply.Status + "\n" + string(body)
}

func passesPromtool(t *testing.T, m *rig.Muster, stdin string, args ...string) {
	t.Helper()
	if result := m.TryProgram(stdin, "promtool", args...); result.Code != 0 {
		t.Fatalf("promtool %q:\n%s\n%s", args, result.Stdout, result.Stderr)
	}
}

// checkLiveMetrics needs a cluster with two jobs on one node, and a third held back by a budget.
func checkLiveMetrics(t *testing.T, c *rig.Cluster) {
	equal(t, "/healthz", getRoute(t, c.Muster, "/healthz"), "200 OK\nok\n")
	equal(t, "/readyz", getRoute(t, c.Muster, "/readyz"), "200 OK\nok\n")
	c.Run("cost") // it has Slurm's queue read now, and not within ten seconds
	var metrics string
	for _, series := range []string{
		"scheduler_up{} 1", "actual_capacity{} 1", "desired_capacity{} 1", "utilized_capacity{} 1", "idle_capacity{} 0", "capacity_utilization_ratio{} 1",
		`jobs{,queue="batch",state="running"} 2`, `jobs{,queue="batch",state="pending"} 1`, `launches_total{,group="compute"} 1`,
		`launch_duration_seconds_count{,group="compute",phase="join"} 1`, `node_failures_total{,group="compute",reason="BOOTSTRAP_FAILED"} 0`,
		`group_paused{,group="compute"} 1`, `group_hourly_cost_dollars{,group="compute"} 3600`, `budget_limit_dollars{,group="compute",period="lifetime"} 1`,
	} {
		labels := `{cluster="` + c.Name + `",cluster_id="` + c.Resource(c.Name).ID + `"`
		untilMentions(t, "/metrics", "\nmuster_"+strings.Replace(series, "{", labels, 1)+"\n", func() string {
			metrics = strings.TrimPrefix(getRoute(t, c.Muster, "/metrics"), "200 OK\n")
			return metrics
		})
	}
	contains(t, metrics, `muster_api_request_duration_seconds_count{code="200",service="pcs"}`)
	passesPromtool(t, c.Muster, metrics, "check", "metrics")

	alerts, err := os.ReadFile(monitoringDir + "alerts.yaml")
	c.Check(err)
	used := regexp.MustCompile(`\b(?:muster|process|go)_\w+`).FindAllString(string(alerts)+strings.Join(dashboardQueries(t), "\n"), -1)
	equal(t, "whether the dashboard and the alerts use metrics", len(used) > 20, true)
	for _, name := range used {
		if name == "muster_problem" || name == "muster_disk_held_bytes" { // a sound installation has no such series
			continue
		}
		if !strings.Contains(metrics, "\n"+name+"{") && !strings.Contains(metrics, "\n"+name+" ") {
			t.Errorf("the dashboard or an alert uses %s, which /metrics does not have", name)
		}
	}

	// A node reaches the same server, and needs a read-only key as any other machine does.
	var reader client.Key
	c.JSON(&reader, "keys", "add", "prometheus", "--read-only")
	fromNode := func(flags string) string {
		return c.RootSh("compute-1", `curl -s --noproxy '*' -o /dev/null -w '%{http_code}' `+flags+` "$AWS_ENDPOINT_URL/metrics"`)
	}
	equal(t, "a node's request", fromNode(""), "401")
	equal(t, "a request with a key that may act", fromNode("-u "+c.AWSEnv["AWS_ACCESS_KEY_ID"]+":"+c.AWSEnv["AWS_SECRET_ACCESS_KEY"]), "401")
	equal(t, "a request with a read-only key", fromNode("-u "+reader.AccessKeyID+":"+reader.SecretAccessKey), "200")
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	text, err := os.ReadFile(monitoringDir + "dashboard.json")
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, panel := range dashboard.Panels {
		equal(t, "whether the panel "+panel.Title+" has a query", len(panel.Targets) > 0, true)
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			selector, _, _ := strings.Cut(strings.TrimPrefix(variable.Query, "label_values("), ",")
			queries = append(queries, selector)
		}
	}
	return queries
}

func TestAlertRulesAndDashboardPassPromtool(t *testing.T) {
	t.Parallel()
	m := rig.New(t, "")
	passesPromtool(t, m, "", "check", "rules", monitoringDir+"alerts.yaml")
	passesPromtool(t, m, "", "test", "rules", monitoringDir+"alerts_test.yaml")

	// promtool parses a query only as part of a rule.
	rules := "groups:\n"
	for i, query := range dashboardQueries(t) {
		quoted, err := json.Marshal(query)
		m.Check(err)
		name := "query" + strings.Repeat("_", i)
		rules += "- {name: " + name + ", rules: [{record: " + name + ", expr: " + string(quoted) + "}]}\n"
	}
	path := filepath.Join(t.TempDir(), "dashboard.yaml")
	m.Check(os.WriteFile(path, []byte(rules), 0o600))
	passesPromtool(t, m, "", "check", "rules", path)
}
