// Serves a model over HTTP. Its input is f32[n, width], and its first output is f32.
//
//	go build serve.go && ./serve model.pliant 127.0.0.1:8080
//	curl -d '[[1, 2], [3, 4]]' http://127.0.0.1:8080
package main

/*
#cgo pkg-config: pliant_runtime
#include <pliant/runtime.h>
#include <stdlib.h>

// cgo lets Go pass its own memory, but not inside another structure, so the tensor is made here.
static pliant_status run_rows(pliant_context *context, float *elements, int64_t rows, int64_t width) {
    int64_t shape[] = {rows, width};
    DLTensor input = {elements, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape};
    return pliant_run(context, (const DLTensor *[]){&input}, 1);
}
*/
import "C"

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"unsafe"
)

// All requests share the model. Each borrows a context, which goroutines may carry between threads.
type server struct {
	width int
	idle  chan *C.pliant_context
}

type tensor struct {
	Shape    []int64   `json:"shape"`
	Elements []float32 `json:"elements"`
}

// The model and its contexts last as long as the process.
func newServer(path string, contexts int) (*server, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var failure C.pliant_error
	model := C.pliant_model_load(name, &failure)
	if model == nil {
		return nil, errors.New(C.GoString(&failure.message[0]))
	}
	info := C.pliant_model_get_info(model)
	if info.input_count != 1 || info.inputs.rank != 2 || unsafe.Slice(info.inputs.axes, 2)[1].size < 0 ||
		info.output_count < 1 || info.outputs.dtype.code != C.kDLFloat || info.outputs.dtype.bits != 32 {
		return nil, errors.New("this example needs a model from f32[n, width] to f32")
	}
	s := &server{int(unsafe.Slice(info.inputs.axes, 2)[1].size), make(chan *C.pliant_context, contexts)}
	for len(s.idle) < contexts {
		runner := C.pliant_context_new(model)
		if runner == nil {
			return nil, errors.New("out of memory")
		}
		s.idle <- runner
	}
	return s, nil
}

// Stops the runner if the request is given up. The result ends the watch, and readies it for the next.
func watch(request context.Context, runner *C.pliant_context) func() {
	finished := make(chan struct{})
	go func() {
		select {
		case <-request.Done():
			C.pliant_context_set_cancelled(runner, true)
			<-finished
		case <-finished:
		}
	}()
	return func() {
		finished <- struct{}{}
		C.pliant_context_set_cancelled(runner, false)
	}
}

func (s *server) run(request context.Context, rows [][]float32) (tensor, error) {
	var elements []float32
	for _, row := range rows {
		if len(row) != s.width {
			return tensor{}, fmt.Errorf("expected rows of %d numbers, got %d", s.width, len(row))
		}
		elements = append(elements, row...)
	}
	var first *C.float
	if len(elements) > 0 {
		first = (*C.float)(&elements[0])
	}

	runner := <-s.idle
	defer func() { s.idle <- runner }()
	defer watch(request, runner)()
	if C.run_rows(runner, first, C.int64_t(len(rows)), C.int64_t(s.width)) != C.PLIANT_OK {
		return tensor{}, errors.New(C.GoString(&C.pliant_context_get_error(runner).message[0]))
	}

	// The output is the context's until its next run, so the answer is a copy.
	output := C.pliant_context_get_output(runner, 0)
	shape, count := append([]int64{}, unsafe.Slice((*int64)(output.shape), output.ndim)...), int64(1)
	for _, size := range shape {
		count *= size
	}
	return tensor{shape, append([]float32{}, unsafe.Slice((*float32)(output.data), count)...)}, nil
}

func (s *server) answer(request *http.Request) ([]byte, error) {
	var rows [][]float32
	if err := json.NewDecoder(request.Body).Decode(&rows); err != nil {
		return nil, err
	}
	output, err := s.run(request.Context(), rows)
	if err != nil {
		return nil, err
	}
	return json.Marshal(output)
}

func (s *server) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	body, err := s.answer(request)
	if err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
		return
	}
	response.Header().Set("Content-Type", "application/json")
	response.Write(body)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: serve MODEL.pliant HOST:PORT")
	}
	s, err := newServer(os.Args[1], runtime.NumCPU())
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, http.MaxBytesHandler(s, 64<<20)))
}
