package link

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestTheFirstReleasesBootFileGivesBothFacts(t *testing.T) {
	for file, want := range map[string]Boot{
		`{"role":"compute","orchestrated":true}`: {Role: Compute, ResolvesNames: true, SignalsInterruptions: true},
		`{"role":"compute"}`:                     {Role: Compute},
	} {
		var got Boot
		if err := json.Unmarshal([]byte(file), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", file, got, err)
		}
	}
}

func TestABootFileIsReadByTheAgentsOfEveryRelease(t *testing.T) {
	for _, facts := range [][2]bool{{false, false}, {true, false}, {false, true}, {true, true}} {
		written := Boot{InstanceID: "i-1", ResolvesNames: facts[0], SignalsInterruptions: facts[1], Node: Node{GroupID: "g"}}
		file, err := written.File()
		if err != nil {
			t.Fatal(err)
		}
		var read Boot
		if err := json.Unmarshal(file, &read); err != nil || !reflect.DeepEqual(read, written) {
			t.Errorf("%s: got %+v, %v", file, read, err)
		}
		var first struct {
			InstanceID string `json:"instanceId"`
			Both       bool   `json:"orchestrated"`
		}
		if err := json.Unmarshal(file, &first); err != nil || first.InstanceID != "i-1" || first.Both != (facts[0] && facts[1]) {
			t.Errorf("%s: the first release's agent reads %+v, %v", file, first, err)
		}
	}
}
