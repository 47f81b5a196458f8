// Package fuzz feeds arbitrary bytes to the decoders that need no state.
package fuzz

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// FuzzMessages reads each input as a JSON request, as a Query request in both dialects, and as link frames.
func FuzzMessages(f *testing.F) {
	for _, seed := range []string{
		`{"name":"a","count":1,"price":0.5,"on":true,"data":"aGk=","tags":{"k":"v"},"items":[{"name":"\u00e9","items":[]}],"inner":{"name":"b"}}`,
		`{"name":"a","name":"b"}`, `{"name":"a","tags":{"k":null},"count":1e3}`,
		"Action=Echo&Version=1&Name=a&Count=1&Price=0.5&On=true&Data=aGk%3D&At=2030-01-31T12:00:00Z&Words.member.1=x&Items.member.2.Name=b&Inner.Name=c",
		"Action=Echo&Name=%3C%00&Words.1=x&Words.3=y&Items.1.Name=b&Items.1.Words=",
		"o\x00\x00\x00\x02hie\x00\x00\x00\x01!r\x00\x00\x00\x0e{\"exitCode\":3}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeJSON(t, data)
		decodeQuery(t, data, false)
		decodeQuery(t, data, true)
		decodeFrames(t, data)
	})
}

type jsonRequest struct {
	Name  string            `json:"name" wire:"required"`
	Label string            `json:"label,omitempty" wire:"nonempty"`
	Count *int32            `json:"count"`
	Price float64           `json:"price"`
	On    bool              `json:"on"`
	Data  []byte            `json:"data"`
	Tags  map[string]string `json:"tags"`
	Items []jsonRequest     `json:"items"`
	Inner *jsonRequest      `json:"inner"`
}

// decodeJSON checks that what is accepted is JSON, and survives being written and read again.
func decodeJSON(t *testing.T, data []byte) {
	var first, second jsonRequest
	if awsjson.Decode(data, &first) != nil {
		return
	}
	if !json.Valid(data) {
		t.Fatalf("accepted %q, which is not JSON", data)
	}
	again, err := json.Marshal(first)
	if err == nil {
		err = awsjson.Decode(again, &second)
	}
	if err != nil || !reflect.DeepEqual(first, second) {
		t.Fatalf("%q was read as %+v, and then as %+v with the error %v", data, first, second, err)
	}
}

type queryRequest struct {
	Name  string `query:",required"`
	Count *int32
	Price float64
	On    bool
	Data  []byte
	At    time.Time
	Words []string
	Items []queryRequest
	Inner *queryRequest
}

type queryReply struct {
	Name  string
	Words []string
}

// decodeQuery checks that every form gets well-formed XML, and is never Muster's own error.
func decodeQuery(t *testing.T, data []byte, ec2 bool) {
	echo := query.Op(func(_ context.Context, _ *wire.Request, in queryRequest) (queryReply, error) {
		return queryReply{in.Name, in.Words}, nil
	})
	service := query.Service{EC2: ec2, Operations: map[string]query.Operation{"Echo": echo}, Log: slog.New(slog.DiscardHandler)}
	reply := httptest.NewRecorder()
	service.Serve(reply, &wire.Request{HTTP: httptest.NewRequest(http.MethodPost, "/", nil), Body: data})
	if err := xml.Unmarshal(reply.Body.Bytes(), new(struct{})); err != nil || reply.Code >= http.StatusInternalServerError {
		t.Fatalf("%q got status %d and %q: %v", data, reply.Code, reply.Body, err)
	}
}

type buffer struct{ *bytes.Buffer }

func (buffer) Close() error { return nil }

// decodeFrames checks that the frames that are received, sent again, are the bytes that came.
func decodeFrames(t *testing.T, data []byte) {
	sent := buffer{&bytes.Buffer{}}
	in, out := link.NewStream(buffer{bytes.NewBuffer(data)}), link.NewStream(sent)
	hasResult := false
	for {
		frameType, payload, err := in.Receive()
		if err != nil {
			break
		}
		hasResult = hasResult || frameType == link.FrameResult
		if err := out.Send(frameType, payload); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.HasPrefix(data, sent.Bytes()) {
		t.Fatalf("the frames of %q are %q", data, sent)
	}
	if _, err := out.Wait(io.Discard, io.Discard); errors.Is(err, link.ErrCut) == hasResult {
		t.Fatalf("waiting on %q gave %v", data, err)
	}
}
