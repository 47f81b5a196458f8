package console

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
)

func actionPath(name string) string { return Path + "actions/" + name }

// action answers a form with one sentence. It is the API that refuses a read-only key.
func (c *Console) action(act func(visit) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, admitted := c.admit(r)
		if !admitted {
			http.Error(w, "Your session has ended. Run `muster console` to sign in again.", http.StatusUnauthorized)
			return
		}
		if err := r.ParseForm(); err != nil {
			http.Error(w, fmt.Sprintf("The form must be URL-encoded, in at most %d bytes.", maxFormBytes), http.StatusBadRequest)
			return
		}
		message, err := act(v)
		if err != nil {
			http.Error(w, sentence(formWords.Replace(err.Error())), statusOf(err))
			return
		}
		c.options.Log.Info("console action", "key", v.key.Name, "action", strings.TrimPrefix(r.URL.Path, actionPath("")), "cluster", v.field("cluster"), "outcome", message)
		say(w, message)
	}
}

// formWords has the API's errors name fields as the forms do.
var formWords = strings.NewReplacer(
	"scalingConfiguration.minInstanceCount:", "the minimum", "scalingConfiguration.maxInstanceCount:", "the maximum",
	"scalingConfiguration.", "", "minInstanceCount", "the minimum", "maxInstanceCount", "the maximum", " (--now)", "",
)

func (v visit) field(name string) string { return v.request.PostForm.Get(name) }

func (v visit) number(name string) (int, error) {
	n, err := strconv.ParseInt(v.field(name), 10, 32)
	if err != nil {
		return 0, refusal(http.StatusBadRequest, "the %s must be a whole number, not %.20q", name, v.field(name))
	}
	return int(n), nil
}

func (v visit) resize() (string, error) {
	least, err := v.number("minimum")
	if err != nil {
		return "", err
	}
	most, err := v.number("maximum")
	if err != nil {
		return "", err
	}
	access := v.api.Access
	access.Region = v.field("region")
	update := client.ResizeRequest{Cluster: v.field("cluster"), Group: v.field("group"), Bounds: client.Bounds{Min: least, Max: most}}
	err = client.Resize(v.request.Context(), access, update)
	return fmt.Sprintf("Resizing %s to a minimum of %d and a maximum of %d.", update.Group, least, most), err
}

func (v visit) resume() (string, error) {
	_, err := ask(v, client.Resume, client.ResumeRequest{Cluster: v.field("cluster"), Group: v.field("group")})
	return v.field("group") + " may launch again.", err
}

// intervene runs an action on a node or a job, and returns what the API says happens next.
func intervene[Request any](v visit, operation client.Operation[Request, client.Outcome], request Request) (string, error) {
	outcome, err := ask(v, operation, request)
	return outcome.Message, err
}

func (v visit) nodeRequest() client.NodeRequest {
	return client.NodeRequest{Cluster: v.field("cluster"), Node: v.field("node")}
}

func (v visit) drain() (string, error) {
	return intervene(v, client.DrainNode, client.DrainRequest{NodeRequest: v.nodeRequest(), Reason: v.field("reason")})
}

func (v visit) undrain() (string, error) { return intervene(v, client.UndrainNode, v.nodeRequest()) }

func (v visit) replace() (string, error) {
	return intervene(v, client.ReplaceNode, client.ReplaceRequest{NodeRequest: v.nodeRequest(), Now: v.field("when") == "now"})
}

func (v visit) cancel() (string, error) {
	id, err := v.number("job")
	if err != nil {
		return "", err
	}
	return intervene(v, client.CancelJob, client.CancelRequest{Cluster: v.field("cluster"), Job: id, Label: v.field("label")})
}
