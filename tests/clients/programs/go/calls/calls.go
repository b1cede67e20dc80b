// Package calls is what the Go programs share of the interface that clients.py describes.
package calls

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Request has the arguments of every call. Its context ends at SIGTERM.
type Request struct {
	context.Context `json:"-"`

	Call, Topic, Target string
	Settings, Configs   map[string]string
	Records             []Record
	Count               int32
	Offset, Ts          int64
	Commit              bool
}

func (r Request) Servers() []string {
	return strings.Split(r.Settings["bootstrap.servers"], ",")
}

// Duration is a setting in milliseconds, or the fallback if it is not given.
func (r Request) Duration(name string, fallback time.Duration) time.Duration {
	return time.Duration(r.Int(name, int(fallback.Milliseconds()))) * time.Millisecond
}

func (r Request) Int(name string, fallback int) int {
	if text, given := r.Settings[name]; given {
		return Must(strconv.Atoi(text))
	}
	return fallback
}

func (r Request) ReadsCommitted() bool {
	return r.Settings["isolation.level"] == "read_committed"
}

// ConfigPointers is Configs in the form that most admin clients take.
func (r Request) ConfigPointers() map[string]*string {
	pointers := map[string]*string{}
	for name, value := range r.Configs {
		pointers[name] = &value
	}
	return pointers
}

type Record struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Ts        int64  `json:"ts"`
	Key       Text   `json:"key"`
	Payload   Text   `json:"payload"`
	Headers   []Text `json:"headers"` // names and values in turn
}

// Text is bytes that JSON shows as a string, or as null.
type Text []byte

func (t Text) MarshalJSON() ([]byte, error) {
	if t == nil {
		return json.Marshal(nil)
	}
	return json.Marshal(string(t))
}

func (t *Text) UnmarshalText(text []byte) error {
	*t = append(Text{}, text...)
	return nil
}

// Serve answers the request that is the program's argument, or else those on standard input.
func Serve(answer func(Request) any) {
	var input io.Reader = os.Stdin
	ctx, stop := context.Background(), func() {}
	if len(os.Args) > 1 {
		input = strings.NewReader(os.Args[1])
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGTERM)
	}
	defer stop()
	for requests := json.NewDecoder(input); requests.More(); {
		request := Request{Context: ctx}
		Check(requests.Decode(&request))
		reply(answer, request)
	}
}

func reply(answer func(Request) any, request Request) {
	defer func() {
		if failure := recover(); failure != nil {
			Announce("error", fmt.Sprint(failure))
		}
	}()
	Announce("result", answer(request))
}

func Announce(name string, value any) {
	Print(map[string]any{name: value})
}

func Print(line any) {
	Check(json.NewEncoder(os.Stdout).Encode(line))
}

// Check ends the call with the error, if there is one.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

func Must[T any](value T, err error) T {
	Check(err)
	return value
}
