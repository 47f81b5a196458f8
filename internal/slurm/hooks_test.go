package slurm

import (
	"io"
	"net"
	"os/exec"
	"testing"
)

func TestAPrologEndsOnlyAtTheAgentsAnswer(t *testing.T) {
	for name, test := range map[string]struct{ answer, want string }{
		"an agent that answers": {HookAnswer, ""},
		"an agent that dies":    {"", "stays\n"},
	} {
		t.Run(name, func(t *testing.T) {
			agent, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = agent.Close() }()
			calls := make(chan HookCall, 1)
			go func() {
				defer close(calls)
				if conn, err := agent.Accept(); err == nil {
					call, _ := ReadHookCall(conn)
					calls <- call
					_, _ = io.WriteString(conn, test.answer)
					_ = conn.Close()
				}
			}()

			prolog := exec.Command("bash", "-c", "sleep() { echo stays; }\n"+hookScript(HookProlog, "grp-1"+prologsJob, agent.Addr().String()))
			prolog.Env = []string{"SLURM_JOB_ID=7"}
			if out, err := prolog.CombinedOutput(); err != nil || string(out) != test.want {
				t.Fatalf("the prolog printed %q and ended with %v, want %q", out, err, test.want)
			}
			if got, want := (<-calls).Run, (Launch{Ref: "7", JobID: 7, Node: "grp-1"}); got != want {
				t.Errorf("the agent heard of %+v, want %+v", got, want)
			}
		})
	}
}
