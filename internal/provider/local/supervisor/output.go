package supervisor

import (
	"os"
	"time"
)

// outputLimit is how much of the end of a process's output is kept.
const outputLimit = 4096

// output keeps the end of what is written to a pipe.
type output struct {
	pipe *os.File
	tail []byte
	done chan struct{}
}

// captureOutput mirrors the tail in the file at path, and returns the pipe's
// writing end, which the caller must close.
func captureOutput(path string) (*output, *os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		discard(file)
		return nil, nil, err
	}
	o := &output{pipe: reader, done: make(chan struct{})}
	go o.copyTo(file)
	return o, writer, nil
}

func (o *output) copyTo(file *os.File) {
	defer close(o.done)
	defer discard(file)
	defer discard(o.pipe)
	buffer := make([]byte, outputLimit)
	for {
		n, err := o.pipe.Read(buffer)
		if err != nil {
			return
		}
		o.tail = append(o.tail, buffer[:n]...)
		o.tail = o.tail[max(0, len(o.tail)-outputLimit):]
		_, _ = file.WriteAt(o.tail, 0) // a full disk must not block the writer
	}
}

// finish returns the tail once the writers have gone, or soon if one lingers.
func (o *output) finish() string {
	_ = o.pipe.SetReadDeadline(time.Now().Add(2 * time.Second)) // fails if already drained
	<-o.done
	return string(o.tail)
}
