package awsjson

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

type sampleToken struct {
	Token string `json:"token" wire:"nonempty"`
}

type sampleItem struct {
	Count int `json:"count" wire:"required"`
}

type sample struct {
	sampleToken
	Name  string            `json:"name" wire:"required"`
	On    *bool             `json:"on"`
	Price float64           `json:"price"`
	Items []sampleItem      `json:"items"`
	Tags  map[string]string `json:"tags"`
}

func TestDecodeFills(t *testing.T) {
	for body, want := range map[string]sample{
		`{"name":""}`:                                                          {},
		`{"name":"a", "on":null, "items":null}`:                                {Name: "a"},
		`{"name":"a","on":false,"items":[]}`:                                   {Name: "a", On: new(false), Items: []sampleItem{}},
		`{"name":"a","token":"t","tags":{"k":"é"}}`:                            {Name: "a", sampleToken: sampleToken{"t"}, Tags: map[string]string{"k": "é"}},
		`{"name":"a","price":0.5,"items":[{"count":0},{"count":-2147483648}]}`: {Name: "a", Price: 0.5, Items: []sampleItem{{0}, {-2147483648}}},
	} {
		var got sample
		if err := Decode([]byte(body), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", body, got, err, want)
		}
	}
}

func TestDecodeNamesEachBadMember(t *testing.T) {
	for body, want := range map[string]string{
		``:                                      "name: is required",
		`{"name":null}`:                         "name: is required",
		`{"name":1,"on":"yes"}`:                 "name: must be a string, not a number; on: must be a boolean, not a string",
		`{"name":"a","token":""}`:               "token: is empty",
		`{"name":"a","Tags":{}}`:                "Tags: is not a member that Muster knows here (did you mean tags?)",
		`{"name":"a","items":{}}`:               "items: must be a list, not an object",
		`{"name":"a","tags":{"k":null}}`:        "tags.k: must be a string, not null",
		`{"name":"a","items":[{"count":1},{}]}`: "items[1].count: is required",
		`{"name":"a","items":[{"count":1,"extra":1}]}`: "items[0].extra: is not a member",
		`{"name":"a","items":[{"count":1.5}]}`:         "items[0].count: must be a whole number",
		`{"name":"a","items":[{"count":2147483648}]}`:  "items[0].count: must be a whole number from -2147483648 to 2147483647",
	} {
		if err := Decode([]byte(body), new(sample)); !fault.Is(err, fault.KindInvalid) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

func TestDecodeRefusesWhatIsNotOneObject(t *testing.T) {
	for body, want := range map[string]string{
		`{"name":"a"`:                           "unexpected EOF",
		`{"name":"a",}`:                         "invalid character '}'",
		`{"name" "a"}`:                          "after byte 8",
		`{"items":[1}}`:                         "invalid character '}'",
		`{1:2}`:                                 "invalid character '1'",
		`{"name":"a"} {}`:                       "more follows",
		`["a"]`:                                 "it is a list",
		`[]`:                                    "it is a list",
		`null`:                                  "it is null",
		"{\"name\":\"\xff\"}":                   "not UTF-8",
		`{"name":"a","price":1e999}`:            "1e999",
		`{"name":"a","tags":{"k":"1","k":"2"}}`: `"k" is given twice`,
		`{"name":` + strings.Repeat("[", 1<<20): "deeper than the limit of 32",
	} {
		err := Decode([]byte(body), new(sample))
		if _, ok := errors.AsType[*syntaxError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %s", body, err, want)
		}
	}
}

func TestDecodeKeepsItsErrorSmall(t *testing.T) {
	body := `{"name":"a","items":[` + strings.Repeat(`{},`, 10000) + `{}],"` + strings.Repeat("x", 100000) + `":1}`
	if err := Decode([]byte(body), new(sample)); err == nil || len(err.Error()) > 2000 {
		t.Errorf("got %.3000v", err)
	}
}
