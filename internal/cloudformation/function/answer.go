package function

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Path begins every ResponseURL. No bucket's name can begin so.
const Path = "/_function/"

// CloudFormation's limits.
const (
	maxAnswerBytes     = 4096
	maxPhysicalIDBytes = 1024
)

const statusSuccess, statusFailed = "SUCCESS", "FAILED"

// Answer is what a function says of a request.
type Answer struct {
	Status, Reason string
	PhysicalID     string
	// Data has numbers as json.Number.
	Data   map[string]any
	NoEcho bool
	// Notices are Muster's, about the calls that the function made.
	Notices []string
}

// ServeHTTP serves the URLs under Path, which need no signature since each is a
// secret. A GET, which the runtime makes, gives the event and starts the
// function's clock. A PUT is the answer. Each works once.
func (r *Runner) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	in := r.byToken[strings.TrimPrefix(request.URL.Path, Path)]
	r.mu.Unlock()
	switch {
	case in == nil:
		http.Error(w, "this ResponseURL is of no function that is running", http.StatusForbidden)
	case request.Method == http.MethodGet:
		in.serveEvent(w)
	case request.Method == http.MethodPut:
		in.takeAnswer(w, request.Body)
	default:
		w.Header().Set("Allow", "GET, PUT")
		http.Error(w, "send the answer with PUT", http.StatusMethodNotAllowed)
	}
}

func (in *invocation) serveEvent(w http.ResponseWriter) {
	first := false
	in.starting.Do(func() { first = true; close(in.started) })
	if !first {
		http.Error(w, "the event has been taken already", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // a function that has gone needs no event
		Event   Event   `json:"event"`
		Seconds float64 `json:"seconds"`
	}{in.Event, in.Function.Timeout.Seconds()})
}

func (in *invocation) takeAnswer(w http.ResponseWriter, body io.Reader) {
	data, err := io.ReadAll(io.LimitReader(body, maxAnswerBytes+1))
	if err != nil {
		http.Error(w, "the answer did not arrive whole", http.StatusBadRequest)
		return
	}
	first := false
	in.answering.Do(func() {
		first = true
		in.answer, in.badAnswer = parseAnswer(data, in.Event)
		close(in.answered)
	})
	switch {
	case !first:
		http.Error(w, "the request has been answered already", http.StatusForbidden)
	case in.badAnswer != nil:
		http.Error(w, in.badAnswer.Error(), http.StatusBadRequest)
	}
}

// parseAnswer quotes nothing of a bad answer, since part of a secret could not be masked.
func parseAnswer(data []byte, event Event) (Answer, error) {
	if len(data) > maxAnswerBytes {
		return Answer{}, fmt.Errorf("it is longer than the limit of %d bytes; return less Data", maxAnswerBytes)
	}
	var body struct {
		Status, Reason string
		PhysicalID     string `json:"PhysicalResourceId"`
		StackID        string `json:"StackId"`
		RequestID      string `json:"RequestId"`
		LogicalID      string `json:"LogicalResourceId"`
		Data           map[string]any
		NoEcho         any
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&body)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field == "Data" {
		return Answer{}, errors.New("its Data is not an object; give names with their values")
	} else if ok && wrong.Field != "" {
		return Answer{}, fmt.Errorf("its %s is not a string", wrong.Field)
	} else if err != nil {
		return Answer{}, errors.New("it is not a JSON object; send it with cfnresponse.send or json.dumps")
	}

	answer := Answer{
		Status: body.Status, Reason: body.Reason, PhysicalID: body.PhysicalID, Data: body.Data,
		NoEcho: strings.EqualFold(fmt.Sprint(body.NoEcho), "true"),
	}
	switch {
	case len(body.PhysicalID) > maxPhysicalIDBytes:
		return Answer{}, fmt.Errorf("its PhysicalResourceId is longer than the limit of %d bytes", maxPhysicalIDBytes)
	case body.Status == statusFailed:
		return answer, nil // its reason matters more than its other faults
	case body.Status != statusSuccess:
		return answer, errors.New("its Status is neither SUCCESS nor FAILED")
	case body.PhysicalID == "":
		return answer, errors.New("it has no PhysicalResourceId; give any text that names the resource")
	case body.StackID != event.StackID || body.RequestID != event.RequestID || body.LogicalID != event.LogicalID:
		return answer, errors.New("its StackId, RequestId and LogicalResourceId are not all the event's; copy them from it")
	}
	return answer, nil
}
