package s3

import (
	"bytes"
	"encoding/xml"
	"io"
	"net/http"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/s3"
)

const (
	xmlType   = "application/xml"
	namespace = "http://s3.amazonaws.com/doc/2006-03-01/"
	// maxDocumentBytes has room for the largest lists of parts and of keys to delete.
	maxDocumentBytes = 4 << 20
	// keepAliveEvery is well within the minute after which clients give up on a silent server.
	keepAliveEvery = 10 * time.Second
)

// marshal writes a document whose elements are all in one namespace, or in none.
func marshal(space, root string, value any) []byte {
	start := xml.StartElement{Name: xml.Name{Local: root}}
	if space != "" {
		// Were it in the name, encoding/xml would give xmlns="" to each element that has an XMLName.
		start.Attr = []xml.Attr{{Name: xml.Name{Local: "xmlns"}, Value: space}}
	}
	var text bytes.Buffer
	if err := xml.NewEncoder(&text).EncodeElement(value, start); err != nil {
		panic(err) // only a wrong type of reply can cause it
	}
	return text.Bytes()
}

func (c *call) reply(root string, value any) error {
	space := namespace
	if c.isControl() {
		space = controlNamespace
	}
	c.send(http.StatusOK, marshal(space, root, value))
	return nil
}

func (c *call) send(status int, document []byte) {
	if c.begun {
		_, _ = c.w.Write(document) // a caller that has gone needs no reply
		return
	}
	wire.Reply(c.w, status, xmlType, append([]byte(xml.Header), document...))
}

// keepAlive runs slow work. As S3 does, it sends status 200 and white space
// meanwhile; clients know that the document that follows may be an error.
func (c *call) keepAlive(work func() error) error {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(keepAliveEvery); ; {
			select {
			case <-stop:
				return
			case <-tick:
			}
			filler := " "
			if !c.begun {
				c.w.Header().Set("Content-Type", xmlType)
				c.begun, filler = true, xml.Header
			}
			_, _ = io.WriteString(c.w, filler) // if the caller has gone, the work's context ends
			_ = http.NewResponseController(c.w).Flush()
		}
	}()
	defer func() { close(stop); <-stopped }()
	return work()
}

// element is an XML element with any name.
type element struct {
	XMLName xml.Name
	Value   string `xml:",chardata"`
}

// strict gathers the elements that a document's struct lacks.
type strict struct {
	Unknown []element `xml:",any"`
}

func (s strict) check() error {
	if len(s.Unknown) > 0 {
		return unsupported("the element %.60s; leave it out", s.Unknown[0].XMLName.Local)
	}
	return nil
}

// readDocument decodes the body, unless it is empty. The checksum headers are
// about the body, except where the operation gives them another meaning.
func (c *call) readDocument(into interface{ check() error }, content s3.Content) error {
	if content.Size > maxDocumentBytes {
		return errorf(http.StatusBadRequest, "MaxMessageLengthExceeded", "the request's XML has %d bytes, and the limit is %d; send less", content.Size, maxDocumentBytes)
	}
	var text bytes.Buffer
	if _, err := content.CopyTo(&text); err != nil || text.Len() == 0 {
		return err
	}
	if err := xml.Unmarshal(text.Bytes(), into); err != nil {
		return malformed("the request's XML cannot be read: %.200v", err)
	}
	return into.check()
}

// document is readDocument for a request whose checksums are those of its body.
func (c *call) document(into interface{ check() error }) error {
	content, err := c.content()
	if err != nil {
		return err
	}
	return c.readDocument(into, content)
}

func malformed(format string, args ...any) error {
	return errorf(http.StatusBadRequest, "MalformedXML", format, args...)
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
