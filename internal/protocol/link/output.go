package link

import "fmt"

// Output collects what an instance sends, up to a limit: its root could send without end.
type Output struct {
	// Limit is the most bytes that it takes.
	Limit int

	data []byte
	err  error
}

// Write fails from the first byte past the limit, which ends the request.
func (o *Output) Write(p []byte) (int, error) {
	if o.err == nil && len(o.data)+len(p) > o.Limit {
		o.data, o.err = nil, fmt.Errorf("the instance sent more than the %d KiB that the reply may have", o.Limit>>10)
	}
	if o.err != nil {
		return 0, o.err
	}
	o.data = append(o.data, p...)
	return len(p), nil
}

// Bytes returns what was written, or nothing if that was too much.
func (o *Output) Bytes() []byte { return o.data }

// Err says whether too much was written, for a writer that ignores errors.
func (o *Output) Err() error { return o.err }

const tailBytes = 4 << 10

// Tail keeps the last 4 KiB of an output, which is where a program says why it failed. The zero value is ready.
type Tail struct{ data []byte }

func (t *Tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p[max(0, len(p)-tailBytes):]...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
	return len(p), nil
}

func (t *Tail) String() string { return string(t.data) }
